//! Loads the workspace's source code for the tests that check its structure.

use std::{
    collections::BTreeMap,
    fs,
    path::{Path, PathBuf},
};

use syn::{Attribute, Item, Meta};

/// The segments of a module's path below the crate root. It is empty for the root.
pub type ModulePath = Vec<String>;
/// The syntax tree of each source file of a crate.
pub type Modules = BTreeMap<ModulePath, syn::File>;

/// Returns the files in `directory` and its subdirectories.
pub fn list_files(directory: &Path) -> Vec<PathBuf> {
    let paths = fs::read_dir(directory).unwrap().map(|entry| entry.unwrap().path());
    paths.flat_map(|path| if path.is_dir() { list_files(&path) } else { vec![path] }).collect()
}

/// Returns the directory name and the modules of each crate.
pub fn load_crates() -> BTreeMap<String, Modules> {
    let crates = fs::read_dir(Path::new(env!("CARGO_MANIFEST_DIR")).parent().unwrap()).unwrap();
    let load_crate = |entry: fs::DirEntry| {
        let root = entry.path().join("src");
        let files = list_files(&root).into_iter().filter(|file| file.extension() == Some("rs".as_ref()));
        let sources = files
            .map(|file| (file.strip_prefix(&root).unwrap().to_owned(), fs::read_to_string(&file).unwrap()));
        (entry.file_name().into_string().unwrap(), parse_modules(sources))
    };
    crates.map(|entry| load_crate(entry.unwrap())).collect()
}

/// Parses pairs of a path relative to `src` and its contents. Omits `#[cfg(test)]` items, and the files of
/// `#[cfg(test)]` modules.
pub fn parse_modules(sources: impl IntoIterator<Item = (impl AsRef<Path>, impl AsRef<str>)>) -> Modules {
    let (mut modules, mut test_modules) = (Modules::new(), Vec::new());
    for (path, source) in sources {
        let (path, source) = (path.as_ref(), source.as_ref());
        let mut file = syn::parse_file(source).unwrap_or_else(|error| panic!("{}: {error}", path.display()));
        let module = get_module_path(path);
        for item in file.items.extract_if(.., |item| is_test_only(item)) {
            if let Item::Mod(item) = item {
                test_modules.push([module.as_slice(), &[item.ident.to_string()]].concat());
            }
        }
        // `lib.rs` and `main.rs` of one package share the root path.
        match modules.get_mut(&module) {
            Some(existing) => existing.items.append(&mut file.items),
            None => _ = modules.insert(module, file),
        }
    }
    modules.retain(|module, _| !test_modules.iter().any(|test_module| module.starts_with(test_module)));
    modules
}

pub fn format_module(module: &ModulePath) -> String {
    if module.is_empty() { "crate".into() } else { module.join("::") }
}

fn get_module_path(file: &Path) -> ModulePath {
    let file = file.with_extension("");
    let segments = file.iter().map(|segment| segment.to_str().unwrap().to_owned());
    let module = Vec::from_iter(segments.filter(|segment| segment != "mod"));
    if module == ["lib"] || module == ["main"] { Vec::new() } else { module }
}

fn is_test_only(item: &Item) -> bool {
    let attributes = match item {
        Item::Fn(item) => &item.attrs,
        Item::Impl(item) => &item.attrs,
        Item::Mod(item) => &item.attrs,
        Item::Use(item) => &item.attrs,
        _ => return false,
    };
    attributes.iter().any(|Attribute { meta, .. }| {
        matches!(meta, Meta::List(list) if list.path.is_ident("cfg") && list.tokens.to_string() == "test")
    })
}
