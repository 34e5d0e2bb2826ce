// Makes four tool calls. A model would see only the return value.
const bugs: { id: number; title: string }[] = await tools.tracker.list_issues({ label: "bug" });
const bugsWithVotes = await Promise.all(
  bugs.map(async ({ id, title }) => ({ title, ...(await tools.tracker.count_votes({ id })) })),
);
return bugsWithVotes.sort((a, b) => b.votes - a.votes).slice(0, 2);
