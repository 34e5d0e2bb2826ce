//! Selects the requested plugin in a fetched source: the entire source, or one entry of its catalog.

use std::path::{Path, PathBuf};

use serde_json::{Value, json};
use tenon_config::{
    did_you_mean,
    json::{self, Node},
};
use tenon_protocol::{Diagnostic, SourceLocation, truncate_chars};

use super::{
    Copier,
    git::{self, SourceTree},
};
use crate::{
    claude::plugin::{MANIFEST_PATH, find_manifest, is_usable_name},
    disk,
};

const CATALOG_PATHS: [&str; 3] = [
    ".claude-plugin/marketplace.json",
    ".agents/plugins/marketplace.json",
    ".cursor-plugin/marketplace.json",
];
/// Keys that belong to the catalog entry itself. All other keys are manifest fields.
const CATALOG_ONLY_KEYS: [&str; 5] = ["source", "strict", "category", "tags", "policy"];

pub struct SelectedPlugin {
    pub tree: SourceTree,
    directory: PathBuf,
    /// The name to use if the plugin has no manifest.
    pub name: String,
    pub entry: Option<String>,
    /// The catalog entry, whose fields are merged into the manifest.
    catalog_fields: Value,
}

/// Returns the catalog file that lists the plugins of the marketplace in `directory`, if there is one.
pub fn find_catalog(directory: &Path) -> Option<PathBuf> {
    CATALOG_PATHS.iter().map(|name| directory.join(name)).find(|file| file.exists())
}

pub fn select_plugin(
    tree: SourceTree,
    source: &str,
    requested_name: Option<&str>,
    staging_directory: &Path,
) -> Result<SelectedPlugin, Diagnostic> {
    let location = SourceLocation::from_file(git::without_credentials(source));
    let file = find_catalog(&tree.directory)
        .filter(|_| requested_name.is_some() || find_manifest(&tree.directory).is_none());
    let catalog = file.map(|file| json::read_file(&file)).transpose()?.flatten();
    let Some(catalog) = catalog else {
        if requested_name.is_some() {
            return Err(location.to_diagnostic("this is not a marketplace", "leave out the plugin's name"));
        }
        let last_segment =
            source.split('#').next().unwrap_or(source).trim_end_matches('/').rsplit(['/', ':']).next();
        let name =
            last_segment.unwrap_or_default().trim_end_matches(".git").replace(char::is_whitespace, "-");
        let name = if is_usable_name(&name) { name } else { "plugin".into() };
        return Ok(SelectedPlugin {
            directory: tree.directory.clone(),
            tree,
            name,
            entry: None,
            catalog_fields: Value::Null,
        });
    };

    let entries = catalog.get("plugins").map_or(Ok(&[][..]), Node::items)?;
    let named_entries: Vec<_> =
        entries.iter().filter_map(|entry| Some((entry.get("name")?.as_str().ok()?, entry))).collect();
    let selected = named_entries.iter().find(|(name, _)| {
        requested_name.map_or(named_entries.len() == 1, |requested_name| requested_name == *name)
    });
    let Some(&(name, entry)) = selected.filter(|(name, _)| is_usable_name(name)) else {
        let names = Vec::from_iter(named_entries.iter().map(|(name, _)| *name));
        let fix = match requested_name
            .and_then(|requested_name| did_you_mean(requested_name, names.iter().copied()))
        {
            Some(name) => format!("did you mean {name}?"),
            None => format!("name one after the source: {}", truncate_chars(&names.join(", "), 10_000)),
        };
        let message = requested_name.map_or_else(
            || format!("this is a marketplace of {} plugins", names.len()),
            |name| format!("this marketplace has no plugin {name}"),
        );
        return Err(location.to_diagnostic(message, fix));
    };
    let source_node =
        entry.get("source").ok_or_else(|| entry.type_mismatch("a `source`", r#""./plugins/name""#))?;
    let get_text = |key| source_node.get(key).and_then(|value| value.as_str().ok());
    let base = catalog.get("metadata").and_then(|metadata| metadata.get("pluginRoot")?.as_str().ok());
    let (tree, path) = match (source_node.as_str().ok(), get_text("source")) {
        (Some(path), _) if path.starts_with('.') => (tree, path.into()),
        (Some(path), _) => (tree, Path::new(base.unwrap_or(".")).join(path)),
        (_, Some("url")) if let Some(path) = get_text("url").filter(|url| url.starts_with('.')) => {
            (tree, path.into())
        }
        (_, Some("local")) => (tree, get_text("path").unwrap_or(".").into()),
        (_, Some("github" | "url" | "git-subdir")) => {
            let repository_url = get_text("url").or(get_text("repo")).unwrap_or_default();
            let is_shorthand = !repository_url.contains(':') && !repository_url.starts_with('/');
            let repository_url = if is_shorthand {
                format!("https://github.com/{repository_url}")
            } else {
                repository_url.into()
            };
            let reference = get_text("sha").or(get_text("ref")).unwrap_or("HEAD");
            (
                git::fetch_commit(
                    &format!("{repository_url}#{reference}"),
                    &staging_directory.join("entry"),
                )?,
                get_text("path").unwrap_or(".").into(),
            )
        }
        (_, kind) => {
            let message =
                format!("{name} has a source of type {}, which is not supported", kind.unwrap_or("unknown"));
            return Err(location.to_diagnostic(message, "download it yourself, and add its directory"));
        }
    };
    let directory = disk::resolve_within(&tree.directory.join(&path), &tree.directory)
        .ok()
        .filter(|directory| directory.is_dir());
    let missing_error = || {
        location.to_diagnostic(
            format!("{name} is listed at {}, which is not a directory of the source", path.display()),
            "report this to its author",
        )
    };
    Ok(SelectedPlugin {
        directory: directory.ok_or_else(missing_error)?,
        tree,
        name: name.into(),
        entry: Some(name.into()),
        catalog_fields: entry.to_value(),
    })
}

impl SelectedPlugin {
    /// Copies the plugin to the new directory `root`.
    pub fn copy_to(&self, root: &Path) -> Result<Copier, Diagnostic> {
        let mut copier = Copier::new(Some(&self.tree.directory));
        // A marketplace can split its `skills` directory into several plugins by listing each one's skills.
        let listed_skills = self.catalog_fields["skills"]
            .as_array()
            .filter(|_| self.directory == self.tree.directory)
            .into_iter()
            .flatten();
        let listed_skills =
            Vec::from_iter(listed_skills.filter_map(Value::as_str).map(|path| self.directory.join(path)));
        let skills = self.directory.join("skills");
        if listed_skills.iter().any(|path| path.parent() == Some(&skills)) {
            let all_skills = disk::list_directory(&skills)?.into_iter().map(|(name, _)| skills.join(name));
            copier.excluded_paths.extend(
                all_skills.filter(|skill| skill.join("SKILL.md").exists() && !listed_skills.contains(skill)),
            );
        }
        copier.copy_tree(&self.directory, root)?;
        self.complete_manifest(root, &mut copier)?;
        Ok(copier)
    }

    /// Merges the catalog entry's fields into the manifest of the copy at `root`.
    fn complete_manifest(&self, root: &Path, copier: &mut Copier) -> Result<(), Diagnostic> {
        let Value::Object(fields) = &self.catalog_fields else { return Ok(()) };
        let name = find_manifest(root).unwrap_or(MANIFEST_PATH);
        if name == "plugin.json" {
            return Ok(());
        }
        let file = disk::resolve_within(&root.join(name), &tenon_config::files::real_path(root))?;
        let original = json::read_file(&file)?.map_or(json!({}), |manifest| manifest.to_value());
        let Value::Object(mut manifest) = original.clone() else { return Ok(()) };
        for (key, value) in fields.iter().filter(|(key, _)| !CATALOG_ONLY_KEYS.contains(&key.as_str())) {
            match manifest.get_mut(key) {
                None => _ = manifest.insert(key.clone(), value.clone()),
                // Keep the hooks from both files, because either may contain a guard.
                Some(existing) if key == "hooks" => {
                    let items =
                        |value: &Value| value.as_array().cloned().unwrap_or_else(|| vec![value.clone()]);
                    *existing = [items(existing), items(value)].concat().into();
                }
                Some(_) => {}
            }
        }
        let manifest = Value::Object(manifest);
        if manifest == original {
            Ok(())
        } else {
            copier.write(&file, format!("{manifest:#}\n").as_bytes(), false)
        }
    }
}
