//! Describes the files that common programs modify. These programs always require an allow rule. The file
//! list prevents that rule from allowing paths outside the project or paths under a deny or ask rule.

use super::{ProgramBehavior, options::Options};
use crate::shell::{Arg, FileUsage, base_name};

const RECURSIVE_READ: FileUsage = FileUsage::Search { includes_hidden: true };

pub fn describe_writer(name: &str, args: &[Arg], behavior: &mut ProgramBehavior) {
    let parse = |value_options| Options::parse(args, &[value_options]);
    match name {
        "rm" | "rmdir" | "unlink" | "shred" => behavior.add_files(FileUsage::Replace, &parse("").operands),
        "touch" => behavior.add_files(FileUsage::Edit, &parse("-d -t -r --date --reference").operands),
        "truncate" => behavior.add_files(FileUsage::Edit, &parse("-s -r --size --reference").operands),
        // A mode or owner operand is treated as a file name in the working directory, which is harmless.
        "chmod" | "chown" | "chgrp" => behavior.add_files(FileUsage::Replace, &parse("").operands),
        "cp" | "install" => describe_copy(&parse("-t --target-directory"), RECURSIVE_READ, behavior),
        "mv" => describe_copy(&parse("-t --target-directory"), FileUsage::Replace, behavior),
        // A link allows writing to its target, so the target counts as edited.
        "ln" => describe_copy(&parse("-t --target-directory"), FileUsage::Edit, behavior),
        "dd" => {
            let value =
                |key| args.iter().filter_map(move |arg| Some(arg.with_text(arg.text.strip_prefix(key)?)));
            behavior.files.extend(value("if=").map(|file| (FileUsage::Read, file)));
            behavior.files.extend(value("of=").map(|file| (FileUsage::Edit, file)));
        }
        "perl" => {
            let options = parse("-e -E -M -I");
            behavior.add_files(FileUsage::Edit, options.operands.iter().filter(|_| options.has_any("-i")));
        }
        "curl" => behavior
            .add_files(FileUsage::Edit, parse("-o --output -X -H -d -u -A -w").get_values("-o --output")),
        "wget" => {
            let outputs = "-O --output-document -P --directory-prefix";
            behavior.add_files(
                FileUsage::Edit,
                parse(outputs).get_values(outputs).filter(|file| file.text != "-"),
            );
        }
        _ => {}
    }
}

pub fn describe_copy(options: &Options, source_usage: FileUsage, behavior: &mut ProgramBehavior) {
    let current_directory = Arg::new(".");
    let (target, sources) =
        match (options.get_values("-t --target-directory").last(), options.operands.as_slice()) {
            (Some(target), sources) => (target, sources),
            (None, [sources @ .., target]) if !sources.is_empty() => (target, sources),
            (None, sources) => (&current_directory, sources),
        };
    behavior.add_files(source_usage, sources);
    behavior.add_files(FileUsage::Edit, [target]);
    if options.has_any("-T --no-target-directory") {
        behavior.add_files(FileUsage::Replace, [target]);
    }
    // The target may be a directory, in which each source keeps its name.
    for source in sources {
        let name = base_name(source.text.trim_end_matches('/'));
        behavior.files.push((FileUsage::Replace, source.with_text(&format!("{}/{name}", target.text))));
    }
}
