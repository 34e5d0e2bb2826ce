//! Adds, updates, enables, disables and removes the user's plugins. No plugin code is executed.
//!
//! These functions block, and print nothing.

mod backup;
mod copy;
mod git;
pub(crate) mod marketplace;

use std::{
    fs, io,
    path::{Path, PathBuf},
    time::Duration,
};

use tempfile::TempDir;
use tenon_config::{Paths, did_you_mean, files, trust};
use tenon_platform::{
    blocking::assert_blocking_allowed,
    fs::{AccessMode, RenameMode, rename_path},
};
use tenon_protocol::{Diagnostic, SourceLocation};

pub(crate) use self::copy::Copier;
use crate::{
    ExtensionSnapshot, Plugin, PluginState, Scope, claude, enablement,
    receipt::{RECEIPT_FILE, Receipt},
};

const STAGING_PREFIX: &str = ".staging-";

/// A fetched plugin that awaits the user's confirmation. Dropping it deletes the staged files.
pub struct StagedPlugin {
    pub plugin: Plugin,
    staging_directory: TempDir,
    commit: Option<String>,
    /// For an update: the installed plugin's directory and its current capabilities.
    replaces: Option<(PathBuf, Vec<String>)>,
}

/// Returns the directory that contains the user's plugins.
pub fn get_plugins_directory(paths: &Paths) -> PathBuf {
    paths.home.join(".agents/plugins")
}

/// Fetches and stages the plugin at `source`: a directory, or a git URL with an optional `#ref`. If `source`
/// is a marketplace, `entry` selects one of its plugins.
pub fn fetch_plugin(paths: &Paths, source: &str, entry: Option<&str>) -> Result<StagedPlugin, Diagnostic> {
    let (staged, _) = stage_plugin(paths, source, entry)?;
    staged.check_not_installed(paths).map(|()| staged)
}

/// Fetches the plugin `name` again from its recorded source. Returns `None` if it is up to date.
pub fn fetch_update(
    paths: &Paths,
    snapshot: &ExtensionSnapshot,
    name: &str,
) -> Result<Option<StagedPlugin>, Diagnostic> {
    let installed = find_user_plugin(snapshot, name)?;
    let no_receipt_error = || {
        SourceLocation::from_file(&installed.path)
            .to_diagnostic("it was not added by `tenon plugins add`", "update it manually")
    };
    let receipt: Receipt =
        files::read_state(&installed.path.join(RECEIPT_FILE))?.ok_or_else(no_receipt_error)?;
    let (mut staged, digest) = stage_plugin(paths, &receipt.source, receipt.entry.as_deref())?;
    if staged.plugin.name != installed.name {
        let message = format!("its source has renamed it to {}", staged.plugin.name);
        return Err(
            SourceLocation::from_file(&installed.path).to_diagnostic(message, "remove it, and add it again")
        );
    }
    staged.replaces = Some((installed.path.clone(), describe_capabilities(installed)));
    Ok((digest != receipt.digest).then_some(staged))
}

pub fn set_enabled(
    paths: &Paths,
    snapshot: &ExtensionSnapshot,
    name: &str,
    enabled: bool,
) -> Result<(), Diagnostic> {
    enablement::save_choice(paths, &find_plugins_by_name(snapshot, name)?[0].name, Some(enabled))
}

/// Removes the user plugin `name`, and returns a message that says what remains. For a symlink, removes only
/// the link. The plugin's data and locally modified files are kept unless `delete_data` is set.
pub fn remove_plugin(
    paths: &Paths,
    snapshot: &ExtensionSnapshot,
    name: &str,
    delete_data: bool,
) -> Result<String, Diagnostic> {
    let plugin = find_user_plugin(snapshot, name)?;
    let backup_path = if delete_data {
        None
    } else {
        backup::back_up_if_modified(&get_plugins_directory(paths), &plugin.path, name)?
    };
    if backup_path.is_none() {
        // Rename before deleting, so that no session sees a partially deleted plugin.
        fs::rename(&plugin.path, create_staging_directory(paths)?.path().join("removed"))
            .map_err(|error| files::write_error_diagnostic(&plugin.path, &error))?;
    }
    let (data, mut report) =
        (paths.plugin_data(name), format!("Removed {name}.{}", backup::describe_backup(backup_path)));
    match data.exists() {
        true if delete_data => {
            fs::remove_dir_all(&data).map_err(|error| files::write_error_diagnostic(&data, &error))?
        }
        true => report += &format!(" Its data stays in {}.", data.display()),
        false => {}
    }
    // A project plugin with the same name shares the stored enable or disable choice.
    if find_plugins_by_name(snapshot, name)?.len() == 1 {
        enablement::save_choice(paths, name, None)?;
    } else {
        report += " That was your own copy; the project's stays, and `tenon plugins disable` turns it off.";
    }
    Ok(report)
}

fn find_plugins_by_name<'a>(
    snapshot: &'a ExtensionSnapshot,
    name: &str,
) -> Result<Vec<&'a Plugin>, Diagnostic> {
    let matches: Vec<_> = snapshot.plugins.iter().filter(|plugin| plugin.name == name).collect();
    if matches.is_empty() {
        let suggestion = did_you_mean(name, snapshot.plugins.iter().map(|plugin| plugin.name.as_str()));
        let fix =
            suggestion.map_or("`tenon plugins` lists them".into(), |name| format!("did you mean {name}?"));
        return Err(SourceLocation::from_file(name).to_diagnostic("there is no such plugin", fix));
    }
    Ok(matches)
}

fn find_user_plugin<'a>(snapshot: &'a ExtensionSnapshot, name: &str) -> Result<&'a Plugin, Diagnostic> {
    let matches = find_plugins_by_name(snapshot, name)?;
    let project_scope_error = || {
        SourceLocation::from_file(&matches[0].path)
            .to_diagnostic("it is part of the project", "change it there, or disable it")
    };
    matches.iter().copied().find(|plugin| plugin.scope == Scope::User).ok_or_else(project_scope_error)
}

/// Creates a private temporary directory on the plugins' file system, so that a rename from it is atomic.
/// Also deletes staging directories older than 24 hours.
pub(crate) fn create_staging_directory(paths: &Paths) -> Result<TempDir, Diagnostic> {
    let directory = get_plugins_directory(paths);
    assert_blocking_allowed();
    let is_abandoned = |entry: &fs::DirEntry| {
        let age = entry
            .metadata()
            .and_then(|metadata| metadata.modified())
            .ok()
            .and_then(|time| time.elapsed().ok());
        entry.file_name().to_string_lossy().starts_with(STAGING_PREFIX)
            && age > Some(Duration::from_hours(24))
    };
    for abandoned in fs::read_dir(&directory).into_iter().flatten().flatten().filter(is_abandoned) {
        let _ = fs::remove_dir_all(abandoned.path());
    }
    let private = AccessMode::PrivateDirectory.to_permissions();
    let created = fs::create_dir_all(&directory).and_then(|()| {
        tempfile::Builder::new().prefix(STAGING_PREFIX).permissions(private).tempdir_in(&directory)
    });
    created.map_err(|error| files::write_error_diagnostic(&directory, &error))
}

/// Copies the plugin into a staging directory. Returns it together with the hash of its files.
fn stage_plugin(
    paths: &Paths,
    source: &str,
    entry: Option<&str>,
) -> Result<(StagedPlugin, String), Diagnostic> {
    let (staging_directory, local) =
        (create_staging_directory(paths)?, files::real_path(&paths.resolve(source)));
    let is_local = local.is_dir() && !(local.join("HEAD").is_file() && local.join("objects").is_dir());
    let source = if local.is_dir() { local.display().to_string() } else { source.to_owned() };
    let tree = match is_local {
        true => git::SourceTree { directory: local, commit: None },
        false => git::fetch_commit(&source, &staging_directory.path().join("source"))?,
    };
    let selected = marketplace::select_plugin(tree, &source, entry, staging_directory.path())?;

    let root = staging_directory.path().join("plugin").join(&selected.name);
    let digest = selected.copy_to(&root)?.digest();
    let commit = selected.tree.commit;
    let receipt =
        Receipt { version: 1, source, entry: selected.entry, commit: commit.clone(), digest: digest.clone() };
    let json = serde_json::to_vec_pretty(&receipt).map_err(io::Error::from);
    json.and_then(|json| files::write_private(&root.join(RECEIPT_FILE), &json))
        .map_err(|error| files::write_error_diagnostic(&root, &error))?;
    Ok((StagedPlugin::new(paths, staging_directory, &root, commit)?, digest))
}

/// Describes what `plugin` would run, contact or allow, with its root replaced by `${PLUGIN_ROOT}`.
pub(crate) fn describe_capabilities(plugin: &Plugin) -> Vec<String> {
    let root = files::real_path(&plugin.path).display().to_string();
    trust::list_capabilities(&plugin.components.all_extensions())
        .iter()
        .map(|capability| capability.to_string().replace(&root, "${PLUGIN_ROOT}"))
        .collect()
}

impl StagedPlugin {
    /// Loads and validates the plugin at `root`, which must be inside `staging_directory`.
    pub(crate) fn new(
        paths: &Paths,
        staging_directory: TempDir,
        root: &Path,
        commit: Option<String>,
    ) -> Result<Self, Diagnostic> {
        let (mut plugin, resolved_root) = (Plugin::from_path(root, paths), files::real_path(root));
        for Diagnostic { source, .. } in &mut plugin.components.extensions.diagnostics {
            source.file = Path::new(&plugin.name)
                .join(source.file.strip_prefix(&resolved_root).unwrap_or(&source.file));
        }
        match plugin.diagnostics().last().filter(|_| plugin.state == PluginState::Invalid) {
            Some(diagnostic) => Err(diagnostic.clone()),
            None if !claude::plugin::is_usable_name(&plugin.name) => {
                Err(SourceLocation::from_file(&plugin.name)
                    .to_diagnostic("this is not a valid plugin name", "give it a manifest with a `name`"))
            }
            None => Ok(Self { plugin, staging_directory, commit, replaces: None }),
        }
    }

    pub(crate) fn check_not_installed(&self, paths: &Paths) -> Result<(), Diagnostic> {
        let (name, path) = (&self.plugin.name, get_plugins_directory(paths).join(&self.plugin.name));
        if path.symlink_metadata().is_err() {
            return Ok(());
        }
        let update = path.join(RECEIPT_FILE).exists().then(|| format!("`tenon plugins update {name}`, or "));
        let fix = format!("run {}`tenon plugins remove {name}` first", update.unwrap_or_default());
        Err(SourceLocation::from_file(path).to_diagnostic(format!("{name} is already installed"), fix))
    }

    /// Describes the components and capabilities. For an update, changed lines start with `+` or `-`.
    pub fn describe(&self) -> String {
        let Plugin { name, version, description, .. } = &self.plugin;
        let commit = self.commit.as_ref().map(|commit| format!("at commit {commit}"));
        let title =
            Vec::from_iter([Some(name), version.as_ref(), commit.as_ref()].into_iter().flatten().cloned());
        let description = description.iter().map(|text| format!("  {text}\n"));
        let mut text = format!(
            "{}\n{}{}",
            title.join(" "),
            String::from_iter(description),
            self.plugin.render_components()
        );
        let new = describe_capabilities(&self.plugin);
        let old = self.replaces.as_ref().map_or(&new, |(_, old)| old);
        text +=
            if new.is_empty() { "It runs no program and contacts no server.\n" } else { "It would use:\n" };
        text.extend(
            new.iter().map(|line| format!("{} {line}\n", if old.contains(line) { ' ' } else { '+' })),
        );
        text.extend(old.iter().filter(|line| !new.contains(line)).map(|line| format!("- {line}\n")));
        text
    }

    /// Returns `true` for an update that runs, contacts and allows exactly what the installed version does.
    pub fn has_unchanged_capabilities(&self) -> bool {
        self.replaces.as_ref().is_some_and(|(_, old)| *old == describe_capabilities(&self.plugin))
    }

    /// Atomically moves the plugin into the plugins directory. Returns a status message.
    pub fn commit_install(self, paths: &Paths) -> Result<String, Diagnostic> {
        let Plugin { name, path: staged, .. } = &self.plugin;
        let move_to = |target: &Path, flags| {
            rename_path(staged, target, flags).map_err(|error| {
                let fix = "if the plugin is installed, remove it and add it again; its data is kept";
                SourceLocation::from_file(target)
                    .to_diagnostic(format!("the plugin cannot be installed here: {error}"), fix)
            })
        };
        let Some((old, _)) = &self.replaces else {
            let target = get_plugins_directory(paths).join(name);
            return move_to(&target, RenameMode::Replace).map(|()| format!("Added {}.", target.display()));
        };
        move_to(old, RenameMode::Exchange)?;
        // After the exchange, the old version is at the staging path.
        match backup::back_up_if_modified(&get_plugins_directory(paths), staged, name) {
            Ok(backup_path) => Ok(format!("Updated {name}.{}", backup::describe_backup(backup_path))),
            Err(_) => {
                Ok(format!("Updated {name}.{}", backup::describe_backup(Some(self.staging_directory.keep()))))
            }
        }
    }
}
