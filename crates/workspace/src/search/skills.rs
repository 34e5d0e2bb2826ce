//! Searches for skills by name and description.

use tenon_config::did_you_mean;
use tenon_plugins::ExtensionSnapshot;
use tenon_protocol::truncate_chars;
use tenon_search::{Document, Index, rank_tools};

use super::IndexCache;

/// The id of the skill index in the index cache. No server has this id.
const SKILLS_INDEX_ID: &str = "";

/// Formats the skills that best match `query` as a list for the model. Returns an empty string if none match.
pub fn search_skills(
    snapshot: &ExtensionSnapshot,
    indexes: &IndexCache,
    query: &str,
    limit: usize,
) -> String {
    let skills = Vec::from_iter(snapshot.model_invocable_skills());
    let cache_key =
        String::from_iter(skills.iter().flat_map(|skill| [&skill.name, "\0", &skill.description, "\0"]));
    let index = indexes.get(SKILLS_INDEX_ID, &cache_key).unwrap_or_else(|| {
        let documents = skills.iter().map(|skill| Document {
            name: &skill.name,
            description: &skill.description,
            parameters: String::new(),
        });
        indexes.insert(SKILLS_INDEX_ID.into(), Index::build(&cache_key, "", documents))
    });
    let hits = rank_tools(&[&index], query, limit, &|_, _| Vec::new());
    // Skills are appended to every tool search, so weak embedding similarity alone is not enough.
    let hits = hits.iter().filter(|hit| hit.is_confident || hit.has_keyword_match);
    let ranked = hits.filter_map(|hit| skills.iter().find(|skill| skill.name == hit.name));

    let closest_name =
        did_you_mean(query, skills.iter().flat_map(|skill| [skill.name.as_str(), skill.short_name()]));
    let is_closest_name =
        |names: [&str; 2]| closest_name.is_some_and(|closest_name| names.contains(&closest_name));
    let name_matches = skills.iter().filter(|skill| is_closest_name([&skill.name, skill.short_name()]));
    let best = name_matches
        .chain(ranked.filter(|skill| !is_closest_name([&skill.name, skill.short_name()])))
        .take(limit);
    let lines = String::from_iter(
        best.map(|skill| format!("- {}: {}\n", skill.name, truncate_chars(&skill.description, 300))),
    );
    if lines.is_empty() { lines } else { format!("Skills that `skill` can load:\n{lines}") }
}
