//! Parses `find` commands: their roots, name tests and actions.

use glob::Pattern;

use super::ProgramBehavior;
use crate::shell::{Arg, FileUsage, list_contains, name_glob::compile_name_glob};

const TERMS_WITH_VALUE: &str = "-name -iname -path -ipath -wholename -iwholename -regex -iregex -regextype -lname -ilname \
    -type -xtype -size -perm -user -group -uid -gid -links -inum -samefile -fstype -used -context -maxdepth -mindepth \
    -amin -atime -cmin -ctime -mmin -mtime -newer -anewer -cnewer -newermt -newerct -newerat -printf";
const TERMS_WITHOUT_VALUE: &str = "( ) ! , -not -a -and -o -or -print -print0 -ls -prune -quit -true -false -empty -readable \
    -writable -executable -nouser -nogroup -depth -mount -xdev -noleaf -daystart -follow -delete";
const EXEC_ACTIONS: &str = "-exec -execdir -ok -okdir";
const WRITE_ACTIONS: &str = "-fprint -fprint0 -fls -fprintf";

pub struct FindCommand<'a> {
    pub roots: Vec<Arg>,
    pub max_depth: usize,
    /// Each test or action, with its values.
    terms: Vec<(&'a str, &'a [Arg])>,
    follows_links: bool,
    /// Every selected file matches one of these lowercase patterns. If empty, any file may be selected.
    name_patterns: Vec<Pattern>,
}

impl<'a> FindCommand<'a> {
    /// Returns `None` if `words` is not a `find` command or uses unsupported arguments.
    pub fn parse(words: &'a [Arg]) -> Option<Self> {
        let (program, args) = words.split_first()?;
        super::get_system_program_name(&program.text).filter(|name| *name == "find")?;
        let (options, args) =
            args.split_at(args.iter().take_while(|arg| list_contains("-H -L -P -E", &arg.text)).count());
        let is_root = |arg: &&Arg| {
            !arg.text.starts_with('-') && !list_contains("( !", &arg.text) && !arg.may_expand_to_option()
        };
        let (roots, mut rest) = args.split_at(args.iter().take_while(is_root).count());
        let mut terms = Vec::new();
        while let [term, after @ ..] = rest {
            let term = term.as_literal()?;
            let is_terminator = |&index: &usize| {
                after[index].text == ";"
                    || (after[index].text == "+" && index > 0 && after[index - 1].text == "{}")
            };
            let value_count = match term {
                _ if list_contains(TERMS_WITHOUT_VALUE, term) => 0,
                "-fprintf" => 2,
                _ if list_contains(TERMS_WITH_VALUE, term) || list_contains(WRITE_ACTIONS, term) => 1,
                _ if list_contains(EXEC_ACTIONS, term) => (0..after.len()).find(is_terminator)? + 1,
                _ => return None,
            };
            let values;
            (values, rest) = after.split_at_checked(value_count)?;
            // An unknown word could expand to the `;` that terminates the command.
            if values.iter().any(|value| {
                value.may_split || (list_contains(EXEC_ACTIONS, term) && value.may_expand_to_option())
            }) {
                return None;
            }
            terms.push((term, values));
        }
        let depths = terms.iter().filter(|(term, _)| *term == "-maxdepth");
        Some(Self {
            roots: if roots.is_empty() { vec![Arg::new(".")] } else { roots.into() },
            max_depth: depths
                .map(|(_, values)| values[0].text.parse().unwrap_or(usize::MAX))
                .max()
                .unwrap_or(usize::MAX),
            follows_links: options.iter().any(|option| option.text == "-L")
                || terms.iter().any(|(term, _)| *term == "-follow"),
            name_patterns: extract_name_patterns(&terms).unwrap_or_default(),
            terms,
        })
    }

    /// Returns `true` if the files that it prints (if `is_piped`) or acts on (if not) should be computed.
    pub fn is_predictable(&self, is_piped: bool) -> bool {
        let has_term = |list| self.terms.iter().any(|(term, _)| list_contains(list, term));
        let has_action = has_term(EXEC_ACTIONS) || has_term("-delete");
        !self.follows_links
            && if is_piped {
                !has_action && !has_term("-printf -ls") && !has_term(WRITE_ACTIONS)
            } else {
                has_action
            }
    }

    /// Returns `true` if a file named `name` may be selected.
    pub fn may_select(&self, name: &str) -> bool {
        self.name_patterns.is_empty()
            || self.name_patterns.iter().any(|pattern| pattern.matches(&name.to_lowercase()))
    }
}

/// Returns the `-name` patterns if every file that reaches an action must match one of them.
fn extract_name_patterns(terms: &[(&str, &[Arg])]) -> Option<Vec<Pattern>> {
    let term_at =
        |index: Option<usize>| index.and_then(|index| terms.get(index)).map_or("", |(term, _)| *term);
    let is_negated = |index: usize| list_contains("! -not", term_at(index.checked_sub(1)));
    let is_name_test =
        |index: usize| list_contains("-name -iname", term_at(Some(index))) && !is_negated(index);
    let is_action =
        |term: &str| list_contains(EXEC_ACTIONS, term) || list_contains("-delete -print -print0", term);
    let first_action = terms.iter().position(|(term, _)| is_action(term)).unwrap_or(terms.len());
    let is_sound = (0..terms.len()).all(|index| match terms[index].0 {
        "-o" | "-or" => {
            index > 0 && index < first_action && is_name_test(index - 1) && is_name_test(index + 1)
        }
        "(" => !is_negated(index),
        other => other != ",",
    });
    // Lowercasing would change what a character class excludes, so classes are not supported.
    let pattern = |index: usize| {
        compile_name_glob(&terms[index].1[0].as_literal().filter(|text| !text.contains('['))?.to_lowercase())
    };
    (0..first_action)
        .filter(|&index| is_name_test(index))
        .map(pattern)
        .collect::<Option<_>>()
        .filter(|_| is_sound)
}

/// Describes `find`. `found_files` are the files that it acts on, if they are known.
pub fn describe_find(words: &[Arg], found_files: Option<&[Arg]>, behavior: &mut ProgramBehavior) {
    let Some(find) = FindCommand::parse(words) else {
        behavior.set_risk("has unrecognized arguments");
        behavior.add_possible_paths(&words[1..]);
        behavior.unresolved_reason = words
            .iter()
            .any(|word| list_contains(EXEC_ACTIONS, &word.text))
            .then_some("runs a command that cannot be determined");
        return;
    };
    let unknown = [Arg::new(format!("./{}", crate::wildcard::WILDCARD))];
    let found_files = found_files.unwrap_or(&unknown);
    behavior.add_files(FileUsage::List, &find.roots);
    behavior.lists_names = find.is_predictable(true);
    for (term, values) in find.terms {
        if term == "-delete" {
            behavior.set_risk("deletes files");
            behavior.add_files(FileUsage::Edit, found_files);
        } else if list_contains(WRITE_ACTIONS, term) {
            behavior.add_files(FileUsage::Edit, &values[..1]);
        } else if list_contains(EXEC_ACTIONS, term) {
            let (terminator, command) = values.split_last().expect("a command's values include its end");
            if term != "-exec" {
                behavior.set_risk(format!("runs a command with `{term}`, which cannot be analyzed"));
            }
            super::wrappers::add_command_per_item(
                command,
                "{}",
                found_files,
                terminator.text == "+",
                behavior,
            );
        }
    }
}
