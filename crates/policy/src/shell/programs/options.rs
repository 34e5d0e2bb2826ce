//! Parses options as `getopt_long` does: clustered, abbreviated, and with attached or separate values.

use crate::shell::{Arg, list_contains};

/// The parsed arguments of a program. Option lists are space-separated strings such as `"-o --output"`.
#[derive(Default)]
pub struct Options {
    /// Each option as written, with its value if it has or may have one.
    parsed_options: Vec<(String, Option<Arg>)>,
    pub operands: Vec<Arg>,
    /// The options that are known to take a value.
    value_options: String,
    /// Whether some argument could expand to any option.
    pub may_have_unknown_option: bool,
    /// Whether an option follows an operand. Not every program treats it as an option there.
    pub has_option_after_operand: bool,
    /// Whether some recorded option is more likely a value or an operand. If so, the presence of an option
    /// does not prove that the command is harmless.
    pub has_ambiguous_option: bool,
}

impl Options {
    /// Parses `args`, in which options may follow operands.
    ///
    /// `value_options` need not be complete. If an unlisted option does take a value, the roles of the later
    /// arguments shift, so a value or an operand that looks like an option is also recorded as an option.
    pub fn parse(args: &[Arg], value_options: &[&str]) -> Self {
        let mut options = Self { value_options: value_options.join(" "), ..Self::default() };
        let (mut options_ended, mut definitely_ended, mut is_value, mut after_flag) =
            (false, false, false, false);
        for (index, arg) in args.iter().enumerate() {
            let is_option = arg.text.starts_with('-') && arg.text != "-";
            options.may_have_unknown_option |= !definitely_ended
                && (arg.may_split || (arg.may_expand_to_option() && (!is_value || after_flag)));
            options.has_option_after_operand |= is_option && !options.operands.is_empty();
            let takes_next =
                is_option && !definitely_ended && options.record_options(arg, args.get(index + 1));
            options.has_ambiguous_option |= is_option && !definitely_ended && (is_value || options_ended);
            if std::mem::take(&mut is_value) {
                after_flag = false;
            } else if options_ended || !is_option {
                options.operands.push(arg.clone());
                after_flag = false;
            } else if arg.text == "--" {
                (options_ended, definitely_ended) = (true, !after_flag);
            } else {
                is_value = takes_next;
                after_flag = if takes_next { after_flag } else { !arg.text.contains('=') };
            }
        }
        options
    }

    /// Parses only the options before the first operand, as a wrapper program does. Returns `None` if an
    /// option is in neither `flags` nor `value_options`, because the start of the command is then unknown.
    pub fn parse_leading(args: &[Arg], flags: &str, value_options: &str) -> Option<Self> {
        let mut options = Self { value_options: value_options.into(), ..Self::default() };
        let mut rest = args;
        while let [arg, after @ ..] = rest
            && arg.text.starts_with('-')
        {
            rest = after;
            if arg.text == "--" {
                break;
            }
            if options.record_options(arg, after.first()) {
                rest = after.get(1..)?;
            }
        }
        let skipped = &args[..args.len() - rest.len()];
        options.operands = rest.into();
        let all_recognized = options
            .parsed_options
            .iter()
            .all(|(name, _)| list_contains(flags, name) || list_contains(value_options, name));
        (all_recognized && !skipped.iter().any(|arg| arg.may_split)).then_some(options)
    }

    /// Records the options in `arg`. Returns `true` if the last one consumes `next` as its value.
    fn record_options(&mut self, arg: &Arg, next: Option<&Arg>) -> bool {
        if arg.text == "--" {
            return false;
        }
        if arg.text.starts_with("--") {
            let name_and_value = arg.text.split_once('=');
            let value = name_and_value.map(|(_, value)| arg.with_text(value)).or_else(|| next.cloned());
            self.parsed_options.push((name_and_value.map_or(&*arg.text, |(name, _)| name).into(), value));
            return list_contains(&self.value_options, &arg.text);
        }
        for (offset, letter) in arg.text.char_indices().skip(1) {
            let (name, rest) = (format!("-{letter}"), &arg.text[offset + letter.len_utf8()..]);
            if list_contains(&self.value_options, &name) {
                self.parsed_options
                    .push((name, if rest.is_empty() { next.cloned() } else { Some(arg.with_text(rest)) }));
                return rest.is_empty();
            }
            if !self.parsed_options.iter().any(|(other, _)| *other == name) {
                self.parsed_options.push((name, None));
            }
        }
        false
    }

    fn iter_matching<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a (String, Option<Arg>)> {
        self.parsed_options.iter().filter(move |(name, _)| {
            let abbreviates = |long: &str| name.starts_with("--") && long.starts_with(name.as_str());
            list_contains(list, name)
                || (!list_contains(&self.value_options, name)
                    && list.split_ascii_whitespace().any(abbreviates))
        })
    }

    /// Returns the first parsed option that is in `list` or abbreviates a long option in it.
    pub fn find_option<'a>(&'a self, list: &'a str) -> Option<&'a str> {
        self.iter_matching(list).next().map(|(name, _)| name.as_str())
    }

    pub fn has_any(&self, list: &str) -> bool {
        self.find_option(list).is_some()
    }

    pub fn get_values<'a>(&'a self, list: &'a str) -> impl Iterator<Item = &'a Arg> {
        self.iter_matching(list).filter_map(|(_, value)| value.as_ref())
    }

    /// Returns `true` if every parsed option is in `list` without abbreviation, and none is ambiguous.
    pub fn has_only(&self, list: &str) -> bool {
        !self.may_have_unknown_option
            && !self.has_ambiguous_option
            && self.parsed_options.iter().all(|(name, _)| list_contains(list, name))
    }
}
