//! Loose matching for deny and ask rules: `git push --force *` also matches `git -C . push origin --force`.

use crate::{
    shell::Arg,
    wildcard::{self, WILDCARD},
};

/// Returns `true` if `args` contain each option of `pattern` at any position, and its operands in order.
/// If `unknown_matches` is `true`, values that are unknown until run time count as matching.
pub fn matches_loosely(
    pattern: &[&str],
    args: &[Arg],
    args_with_synonyms: &[Arg],
    unknown_matches: bool,
) -> bool {
    let (options, operands): (Vec<&str>, Vec<&str>) = pattern.iter().partition(|word| is_option(word));
    let has_options = options.iter().all(|option| has_option(option, args_with_synonyms, unknown_matches));
    if !has_options {
        return false;
    }
    // `matched_at[i]` is `true` if the first `i` arguments can match the operands processed so far.
    let mut matched_at = vec![false; args.len() + 1];
    matched_at[0] = true;
    for operand in &operands {
        let mut next_matched_at = vec![false; matched_at.len()];
        let mut is_reachable = false;
        for (index, arg) in args.iter().enumerate() {
            is_reachable |= matched_at[index];
            if operand.strip_prefix(WILDCARD) == Some("") {
                (next_matched_at[index], next_matched_at[index + 1]) = (is_reachable, is_reachable);
            } else if is_reachable && unknown_matches && arg.may_split {
                return true;
            } else {
                next_matched_at[index + 1] = is_reachable && matches_operand(operand, arg, unknown_matches);
                is_reachable &=
                    may_be_skipped(args, index) || (unknown_matches && arg.may_expand_to_option());
            }
        }
        next_matched_at[args.len()] |= operand.strip_prefix(WILDCARD) == Some("") && matched_at[args.len()];
        matched_at = next_matched_at;
    }
    let open_ended = pattern.last().is_some_and(|last| last.ends_with(WILDCARD));
    let is_ignorable =
        |arg: &Arg| (!options.is_empty() && is_option(&arg.text)) || (unknown_matches && arg.may_split);
    let min_end_index = if open_ended {
        0
    } else {
        args.len() - args.iter().rev().take_while(|arg| is_ignorable(arg)).count()
    };
    matched_at[min_end_index..].contains(&true)
}

fn is_option(word: &str) -> bool {
    word.len() > 1 && word.starts_with('-')
}

/// Returns `true` if `args[index]` is an option, a toolchain such as `+nightly`, or a possible option value.
fn may_be_skipped(args: &[Arg], index: usize) -> bool {
    let previous_arg = index.checked_sub(1).map(|previous_index| &args[previous_index].text);
    args[index].text.starts_with(['-', '+'])
        || previous_arg.is_some_and(|previous| is_option(previous) && !previous.contains('='))
}

fn matches_operand(operand: &str, arg: &Arg, unknown_matches: bool) -> bool {
    let normalize = |text: &'_ str| text.trim_start_matches("./").trim_end_matches('/').to_owned();
    let literal_prefix = |text: &'_ str| text.split(WILDCARD).next().unwrap_or_default().to_owned();
    let could_match = || {
        literal_prefix(operand).starts_with(&literal_prefix(&arg.text))
            || (operand.contains(WILDCARD) && arg.text.starts_with(&literal_prefix(operand)))
    };
    wildcard::matches_pattern(operand, &arg.text)
        || (!arg.text.is_empty() && normalize(operand) == normalize(&arg.text))
        || (unknown_matches && arg.as_literal().is_none() && could_match())
}

pub fn has_option(option: &str, args: &[Arg], unknown_matches: bool) -> bool {
    let matches_arg = |arg: &Arg| {
        let name = arg.text.split('=').next().unwrap_or_default();
        let abbreviates =
            name.len() > 2 && name.starts_with("--") && option.starts_with(name) && !option.contains('=');
        wildcard::matches_pattern(option, &arg.text)
            || name == option
            || (unknown_matches && (abbreviates || arg.may_expand_to_option()))
    };
    let is_in_cluster = |letter: char| {
        args.iter().any(|arg| get_cluster_letters(&arg.text).is_some_and(|letters| letters.contains(letter)))
    };
    // A single-dash option with more than three letters, such as `-delete`, is not a cluster.
    args.iter().any(matches_arg)
        || get_cluster_letters(option)
            .is_some_and(|letters| letters.len() <= 3 && letters.chars().all(is_in_cluster))
}

/// Returns the letters of a short-option cluster such as `-rf`.
fn get_cluster_letters(word: &str) -> Option<&str> {
    word.strip_prefix('-')
        .filter(|letters| !letters.is_empty() && letters.chars().all(|c| c.is_ascii_alphabetic()))
}
