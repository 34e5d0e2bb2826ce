//! Edits a settings file while preserving its comments and formatting.

use std::path::Path;

use jsonc_parser::cst::{CstInputValue, CstObject, CstRootNode};
use serde_json::Value;
use tenon_platform::lock::LockTimeout;
use tenon_protocol::{Diagnostic, SourceLocation};

use crate::{Paths, files, json};

const BOM: &str = "\u{feff}";

/// Inserts `value` under `key` in the object `section`. Returns `false`, without writing, if `key` exists.
pub fn insert_entry(
    paths: &Paths,
    file: &Path,
    section: &str,
    key: &str,
    value: &Value,
) -> Result<bool, Diagnostic> {
    edit_file(paths, file, &[section], |entries| {
        let is_vacant = entries.get(key).is_none();
        if is_vacant {
            entries.append(key, to_cst_value(value));
        }
        is_vacant
    })
}

/// Sets the value at the key path `keys`, creating missing parent objects.
pub fn set_value(paths: &Paths, file: &Path, keys: &[&str], value: &Value) -> Result<(), Diagnostic> {
    let (key, sections) = keys.split_last().expect("a setting has a key");
    let set_entry = |entries: &CstObject| {
        match entries.get(key) {
            Some(entry) => entry.set_value(to_cst_value(value)),
            None => _ = entries.append(key, to_cst_value(value)),
        }
        true
    };
    edit_file(paths, file, sections, set_entry).map(drop)
}

/// Appends `items` to the list under `key` in the object `section`.
pub fn append_to_list(
    paths: &Paths,
    file: &Path,
    section: &str,
    key: &str,
    items: &[&str],
) -> Result<(), Diagnostic> {
    let append_items = |entries: &CstObject| {
        let list = entries.array_value_or_create(key);
        list.map(|list| items.iter().for_each(|text| _ = list.append((*text).into()))).is_some()
    };
    if items.is_empty() || edit_file(paths, file, &[section], append_items)? {
        return Ok(());
    }
    Err(SourceLocation::from_file(file)
        .to_diagnostic(format!("`{key}` is not a list"), "write it like [first, second]"))
}

/// Removes every occurrence of `key` from the object `section`. Returns `false` if there was none.
pub fn remove_entry(paths: &Paths, file: &Path, section: &str, key: &str) -> Result<bool, Diagnostic> {
    edit_file(paths, file, &[section], |entries| {
        std::iter::from_fn(|| entries.get(key).map(|entry| entry.remove())).count() > 0
    })
}

/// Calls `edit` on the object at the key path `sections`, under a file lock. Writes `file` and returns
/// `true` only if it parsed and `edit` returned `true`.
fn edit_file(
    paths: &Paths,
    file: &Path,
    sections: &[&str],
    edit: impl FnOnce(&CstObject) -> bool,
) -> Result<bool, Diagnostic> {
    // The lock file lives in Tenon's data directory so that none is left behind in a repository.
    let path_hash = files::sha256_hex(files::real_path(file).as_os_str().as_encoded_bytes());
    let lock_path = paths.data.join("locks").join(&path_hash[..32]);
    let _lock = files::acquire_lock(&lock_path).map_err(|error| {
        files::write_error_diagnostic(
            if LockTimeout::is_cause_of(&error) { file } else { &lock_path },
            &error,
        )
    })?;

    let text = files::read_text(file)?.unwrap_or_default();
    let settings = json::parse_text(file, &text)?;
    let mut object = settings.as_ref();
    object.map(json::Node::entries).transpose()?;
    for section in sections {
        let entries = object.map(json::Node::entries).transpose()?.unwrap_or_default();
        let mut matching = entries.iter().filter(|entry| entry.key == *section);
        object = matching.next();
        if let Some(duplicate) = matching.next() {
            return Err(duplicate.to_diagnostic(format!("`{section}` is defined twice"), "merge the two"));
        }
        object.map(json::Node::entries).transpose()?;
    }
    let to_parse_error = |error| {
        SourceLocation::from_file(file).to_diagnostic(format!("not valid JSON: {error}"), "repair it")
    };
    let root = CstRootNode::parse(&text, &json::PARSE_OPTIONS).map_err(to_parse_error)?;
    if !edit(&sections.iter().fold(root.object_value_or_set(), |object, key| object.object_value_or_set(key)))
    {
        return Ok(false);
    }
    let has_bom = std::fs::read(file).is_ok_and(|bytes| bytes.starts_with(BOM.as_bytes()));
    let text = format!("{}{root}", if has_bom { BOM } else { "" });
    // Settings can contain tokens, so a new file is created with mode 0600.
    let write = if file.is_symlink() || file.exists() {
        files::write_preserving_metadata
    } else {
        files::write_private
    };
    write(file, text.as_bytes()).map_err(|error| files::write_error_diagnostic(file, &error))?;
    tracing::debug!(?file, ?sections, "edited a settings file");
    Ok(true)
}

fn to_cst_value(value: &Value) -> CstInputValue {
    match value {
        Value::Null => CstInputValue::Null,
        Value::Bool(value) => CstInputValue::Bool(*value),
        Value::Number(number) => CstInputValue::Number(number.to_string()),
        Value::String(text) => CstInputValue::String(text.clone()),
        Value::Array(items) => CstInputValue::Array(items.iter().map(to_cst_value).collect()),
        Value::Object(entries) => CstInputValue::Object(
            entries.iter().map(|(key, value)| (key.clone(), to_cst_value(value))).collect(),
        ),
    }
}
