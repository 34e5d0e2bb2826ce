//! Module resolution: the files that an interpreter may load for a module or script name.

use std::path::{Path, PathBuf};

use super::file_names::join_normalized;
use crate::files;

const NODE_EXTENSIONS: [&str; 5] = ["js", "mjs", "cjs", "json", "ts"];

/// Returns candidate files for `python -m name`: the module and each of its parent packages.
pub fn resolve_python_module(name: &str, directory: &Path) -> Vec<PathBuf> {
    let mut files = Vec::new();
    for mut package in [directory.to_owned(), directory.join("src")] {
        for part in name.split('.') {
            package.push(part);
            files.extend([package.with_added_extension("py"), package.join("__init__.py")]);
        }
        files.push(package.join("__main__.py"));
    }
    files
}

/// Returns candidate files for `node name` and similar commands: the file with or without an extension, or
/// the entry point of a directory or package.
pub fn resolve_script(name: &str, directory: &Path) -> Vec<PathBuf> {
    let path = join_normalized(directory, name);
    if path.is_file() {
        return vec![path];
    }
    let mut files = vec![path.join("__main__.py")];
    for base_path in [path, join_normalized(&directory.join("node_modules"), name)] {
        let manifest = base_path.join("package.json");
        let main = files::read_limited(&manifest, 1 << 20).ok().and_then(|json| {
            let manifest: serde_json::Value = serde_json::from_slice(&json).ok()?;
            Some(join_normalized(&base_path, manifest["main"].as_str()?))
        });
        for file in main.into_iter().chain([base_path]).flat_map(|stem| [stem.join("index"), stem]) {
            files.extend(NODE_EXTENSIONS.map(|extension| file.with_added_extension(extension)));
            files.push(file);
        }
        files.push(manifest);
    }
    files
}
