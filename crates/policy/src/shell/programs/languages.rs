//! `sed`, `awk` and `jq`, whose scripts can write, run commands or read the environment.

use super::{ProgramBehavior, options::Options};
use crate::shell::{Arg, FileUsage};

const SED_OPTIONS: &str = "-n -E -r -s -u -z -e -i --quiet --silent --regexp-extended --separate --null-data \
    --expression --in-place --posix --sandbox";

pub fn describe_sed(args: &[Arg], behavior: &mut ProgramBehavior) {
    // `-i.bak` and `--in-place=.bak` write a backup file. On macOS the suffix may be a separate argument.
    let mut suffixes = Vec::new();
    let mut normalized_args: Vec<Arg> = Vec::new();
    let mut rest = args.iter();
    while let Some(arg) = rest.next() {
        let letters =
            arg.text.strip_prefix('-').map(|letters| letters.trim_start_matches(['n', 'E', 'r', 's']));
        match letters.and_then(|letters| letters.strip_prefix('i').or(letters.strip_prefix("-in-place="))) {
            Some(suffix) => {
                let separate_suffix =
                    (cfg!(target_os = "macos") && suffix.is_empty()).then(|| rest.next()).flatten();
                suffixes.push(separate_suffix.map_or(suffix, |word| &word.text));
                normalized_args.push(arg.with_text("-i"));
            }
            None => normalized_args.push(arg.clone()),
        }
    }
    let options = Options::parse(&normalized_args, &["-e --expression -f --file -l --line-length"]);
    let mut scripts: Vec<&Arg> = options.get_values("-e --expression").collect();
    let mut files = options.operands.iter();
    if !options.has_any("-e --expression -f --file") {
        scripts.extend(files.next());
    }
    let script: Option<Vec<&str>> = scripts.iter().map(|script| script.as_literal()).collect();
    if !options.has_only(SED_OPTIONS)
        || script.and_then(|script| validate_sed_script(&script.join("\n"))).is_none()
    {
        behavior.set_risk("has a script or an option that could write files or run commands");
        behavior.add_possible_paths(args);
    }
    let in_place = options.has_any("-i --in-place");
    behavior.add_files(if in_place { FileUsage::Edit } else { FileUsage::Read }, files.clone());
    if let Some(suffix) = suffixes.into_iter().rfind(|suffix| !suffix.is_empty()) {
        let backup_path = |file: &Arg| {
            if suffix.contains(['*', '/']) {
                Arg::new_unknown()
            } else {
                file.with_text(&(file.text.clone() + suffix))
            }
        };
        behavior.files.extend(files.map(|file| (FileUsage::Edit, backup_path(file))));
    }
}

/// Returns `Some` if the sed `script` has no command or flag that opens files or runs programs.
fn validate_sed_script(mut script: &str) -> Option<()> {
    loop {
        // Skip addresses and command separators.
        script = script.trim_start_matches(|c: char| c.is_ascii_digit() || " \t\n;,$!~+{}".contains(c));
        let mut chars = script.chars();
        let Some(command) = chars.next() else { return Some(()) };
        script = match command {
            '/' => skip_past_delimiter(chars.as_str(), '/', true)?.trim_start_matches(['I', 'M']),
            's' | 'y' => {
                let delimiter = chars.next().filter(|c| c.is_ascii_punctuation() && !"\\[]".contains(*c))?;
                let replacement = skip_past_delimiter(chars.as_str(), delimiter, command == 's')?;
                let flags = skip_past_delimiter(replacement, delimiter, false)?;
                flags.trim_start_matches(|c: char| c.is_ascii_digit() || "gpiImM ".contains(c))
            }
            'a' | 'i' | 'c' | '#' => {
                let text =
                    chars.as_str().strip_prefix("\\\n").filter(|_| command != '#').unwrap_or(chars.as_str());
                text.split_once('\n').map_or("", |(_, rest)| rest)
            }
            ':' | 'b' | 't' | 'T' => {
                let after = chars.as_str().trim_start_matches(' ').trim_start_matches(char::is_alphanumeric);
                Some(after).filter(|after| after.is_empty() || after.starts_with([';', '\n']))?
            }
            _ if "pPdDnNgGhHxlqQz=".contains(command) => chars.as_str(),
            _ => return None,
        };
    }
}

/// Returns the text after the next `delimiter`. If `is_regex`, delimiters in bracket expressions are ignored.
fn skip_past_delimiter(text: &str, delimiter: char, is_regex: bool) -> Option<&str> {
    let mut chars = text.chars();
    loop {
        match chars.next().filter(|&c| c != '\n')? {
            c if c == delimiter => return Some(chars.as_str()),
            '\\' => _ = chars.next(),
            '[' if is_regex => chars = skip_bracket_expression(chars.as_str())?.chars(),
            _ => {}
        }
    }
}

fn skip_bracket_expression(text: &str) -> Option<&str> {
    let text = text.strip_prefix('^').unwrap_or(text);
    let mut rest = text.strip_prefix(']').unwrap_or(text);
    loop {
        let (inside, after) = rest.split_once(']')?;
        let class = inside.rsplit_once("[:").filter(|(_, name)| name.ends_with(':'));
        let literal = class.map_or(inside, |(before, _)| before);
        if ["[:", "[.", "[=", "\n"].iter().any(|form| literal.contains(form)) {
            return None;
        }
        if class.is_none() {
            return Some(after);
        }
        rest = after;
    }
}

pub fn describe_awk(args: &[Arg], behavior: &mut ProgramBehavior) {
    let options = Options::parse_leading(args, "", "-F -v");
    match options.as_ref().and_then(|options| options.operands.split_first()) {
        Some((program, files)) if program.as_literal().is_some_and(is_read_only_awk) => {
            behavior.add_files(FileUsage::Read, files)
        }
        _ => {
            behavior.set_risk("has a program or an option that could write files or run commands");
            behavior.add_possible_paths(args);
        }
    }
}

fn is_read_only_awk(program: &str) -> bool {
    let code = remove_string_literals(program);
    let after_print =
        code.split_once("print").map_or("", |(_, rest)| rest).replace("||", "").replace(">=", "");
    let unsafe_tokens = ["system", "getline", "ENVIRON", "ARGV", "SYMTAB", "@", "\\\n"];
    !unsafe_tokens.iter().any(|word| code.contains(word)) && !after_print.contains(['>', '|'])
}

/// Removes the string literals from an awk `program`. The text after a `/` or `#` is kept unchanged, because
/// a quote there may be part of a regular expression or a comment.
fn remove_string_literals(program: &str) -> String {
    let mut code = String::new();
    let mut chars = program.chars();
    let mut in_string = false;
    while let Some(c) = chars.next() {
        match c {
            '"' => in_string = !in_string,
            '\\' if in_string => _ = chars.next(),
            _ if in_string => continue,
            '/' | '#' => return code + "/" + chars.as_str(),
            _ => {}
        }
        code.push(c);
    }
    code
}

pub fn describe_jq(args: &[Arg], behavior: &mut ProgramBehavior) {
    let options = Options::parse(args, &["--indent"]);
    behavior.check_risky_options(&options, "-f --from-file -L --library-path --run-tests");
    let reads_external_data = |arg: &Arg| {
        let words = arg.text.split(|c: char| !c.is_ascii_alphanumeric() && c != '.' && c != '_');
        words
            .into_iter()
            .any(|word| ["env", "ENV", "import", "include"].contains(&word.split('.').next().unwrap_or(word)))
    };
    // The filter is the first operand, unless options such as `--arg name value` come before it.
    let option_value_count = 2 * options.get_values("--arg --argjson --slurpfile --rawfile").count();
    if options
        .operands
        .iter()
        .take(1 + option_value_count)
        .any(|arg| arg.as_literal().is_none() || reads_external_data(arg))
    {
        behavior.set_risk("has a filter that could read the environment or other files");
    }
    behavior.add_files(FileUsage::Read, options.operands.iter().skip(1));
}
