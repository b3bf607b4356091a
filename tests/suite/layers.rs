//! The shape of `src/`: each module uses only those before it, no files form a cycle, and the command
//! goes through the facade.
//!
//! Dependencies are found by following paths, so a method of a type that is never named is not seen.
//! Unit tests are no part of the library, and may use anything.

use crate::support::build::source;
use proc_macro2::{Delimiter, TokenStream, TokenTree};
use std::collections::{BTreeMap, BTreeSet, VecDeque};
use syn::punctuated::Punctuated;
use syn::visit::{self, Visit};
use syn::{Expr, ExprLit, Item, Lit, Meta, Token, UseTree};

/// The text of each file, by its path within `src/`.
type Sources = BTreeMap<String, String>;
/// The segments of a path. A module's path leaves out `crate`.
type Segments = Vec<String>;

/// This ends the search where an import leads back to itself, as `use log::log` does.
const MOST_IMPORTS_FOLLOWED: usize = 8;

/// What one module declares, and the paths that it holds, as they are written.
#[derive(Default)]
struct Module {
    files: Vec<String>,
    /// In the order of their `mod` lines.
    children: Vec<String>,
    /// Its own types, functions and constants.
    defined: BTreeSet<String>,
    /// By the name that each goes by here.
    imports: BTreeMap<String, Segments>,
    /// What stands before each `::*`.
    globs: Vec<Segments>,
    /// Those of `use` lines.
    used: Vec<Segments>,
    /// Those in code and in macros.
    inline: Vec<Segments>,
}

fn joined(path: &[String], name: impl ToString) -> Segments {
    [path, &[name.to_string()]].concat()
}

impl Module {
    /// A module may be declared once for each processor. It then has the items of all.
    fn add_items(&mut self, file: &str, items: &[Item]) {
        self.files.push(format!("src/{file}"));
        for item in items {
            self.defined.extend(name_of(item).map(ToString::to_string));
            self.visit_item(item);
        }
    }

    fn evidence(&self, path: &[String]) -> String {
        format!("{} names {}", self.files.join(" or "), path.join("::"))
    }

    fn add_use(&mut self, prefix: &[String], tree: &UseTree) {
        match tree {
            UseTree::Path(path) => self.add_use(&joined(prefix, &path.ident), &path.tree),
            UseTree::Group(group) => group.items.iter().for_each(|tree| self.add_use(prefix, tree)),
            UseTree::Name(name) => self.add_import(prefix, &name.ident, None),
            UseTree::Rename(rename) => self.add_import(prefix, &rename.ident, Some(&rename.rename)),
            UseTree::Glob(_) => {
                self.globs.push(prefix.into());
                self.used.push(prefix.into());
            }
        }
    }

    fn add_import(&mut self, prefix: &[String], last: &syn::Ident, rename: Option<&syn::Ident>) {
        let path = if last == "self" { prefix.into() } else { joined(prefix, last) };
        let name = rename.map_or(path[path.len() - 1].clone(), ToString::to_string);
        self.imports.insert(name, path.clone());
        self.used.push(path);
    }

    /// A macro's tokens need not be Rust, so take any names that `::` joins, also to a list in braces.
    fn add_tokens(&mut self, prefix: &[String], tokens: TokenStream) {
        let mut path: Segments = Vec::new();
        let mut colons = 0;
        for token in tokens {
            let continues = colons == 2 && !path.is_empty();
            match token {
                TokenTree::Punct(punct) if punct.as_char() == ':' => {
                    colons += 1;
                    continue;
                }
                TokenTree::Ident(name) if continues => path.push(name.to_string()),
                TokenTree::Group(list) if continues && list.delimiter() == Delimiter::Brace => {
                    self.add_tokens(&std::mem::take(&mut path), list.stream());
                }
                other => {
                    self.inline.push(std::mem::take(&mut path));
                    match other {
                        TokenTree::Ident(name) => path = joined(prefix, name),
                        TokenTree::Group(group) => self.add_tokens(&[], group.stream()),
                        TokenTree::Punct(_) | TokenTree::Literal(_) => {}
                    }
                }
            }
            colons = 0;
        }
        self.inline.push(path);
    }
}

impl Visit<'_> for Module {
    fn visit_item_mod(&mut self, _: &syn::ItemMod) {
        // A child is a `Module` of its own.
    }

    fn visit_item_use(&mut self, item: &syn::ItemUse) {
        self.add_use(&[], &item.tree);
    }

    fn visit_item_extern_crate(&mut self, item: &syn::ItemExternCrate) {
        self.used.push(vec![item.ident.to_string()]);
    }

    fn visit_path(&mut self, path: &syn::Path) {
        self.inline.push(path.segments.iter().map(|segment| segment.ident.to_string()).collect());
        visit::visit_path(self, path);
    }

    fn visit_macro(&mut self, call: &syn::Macro) {
        self.visit_path(&call.path);
        self.add_tokens(&[], call.tokens.clone());
    }
}

fn name_of(item: &Item) -> Option<&syn::Ident> {
    match item {
        Item::Const(item) => Some(&item.ident),
        Item::Enum(item) => Some(&item.ident),
        Item::Fn(item) => Some(&item.sig.ident),
        Item::Static(item) => Some(&item.ident),
        Item::Struct(item) => Some(&item.ident),
        Item::Trait(item) => Some(&item.ident),
        Item::Type(item) => Some(&item.ident),
        Item::Union(item) => Some(&item.ident),
        _ => None,
    }
}

fn is_unit_tests(module: &syn::ItemMod) -> bool {
    let mut lists = module.attrs.iter().filter_map(|attribute| attribute.meta.require_list().ok());
    lists.any(|list| list.path.is_ident("cfg") && list.tokens.to_string() == "test")
}

/// The files that `#[path = "..."]` gives for a module, also inside `cfg_attr`.
fn named_files(module: &syn::ItemMod) -> Vec<String> {
    let file_in = |meta: &Meta| {
        let pair = meta.require_name_value().ok().filter(|pair| pair.path.is_ident("path"))?;
        let Expr::Lit(ExprLit { lit: Lit::Str(file), .. }) = &pair.value else { return None };
        Some(file.value())
    };
    let mut files = Vec::new();
    for attribute in &module.attrs {
        files.extend(file_in(&attribute.meta));
        if attribute.path().is_ident("cfg_attr") {
            let parts = attribute.parse_args_with(Punctuated::<Meta, Token![,]>::parse_terminated).unwrap();
            files.extend(parts.iter().filter_map(file_in));
        }
    }
    files
}

/// With its final slash.
fn folder_of(file: &str) -> &str {
    file.rfind('/').map_or("", |slash| &file[..=slash])
}

/// The modules of one crate, by their paths.
struct Crate {
    modules: BTreeMap<Segments, Module>,
}

/// What a path leads to.
enum Target {
    Module(Segments),
    /// Something in this module.
    Item(Segments),
    /// Something of another crate's, or a local name.
    Elsewhere,
}

/// Whether to read the modules under `#[cfg(test)]`.
#[derive(Clone, Copy, PartialEq)]
enum UnitTests {
    Skipped,
    Read,
}

impl Crate {
    fn read(sources: &Sources, root: &str, tests: UnitTests) -> Self {
        let mut whole = Self { modules: BTreeMap::new() };
        whole.add(sources, tests, Vec::new(), root, folder_of(root), &parse(sources, root));
        whole
    }

    /// Adds a module and its descendants, whose files lie in `folder`.
    fn add(&mut self, sources: &Sources, tests: UnitTests, path: Segments, file: &str, folder: &str, items: &[Item]) {
        self.modules.entry(path.clone()).or_default().add_items(file, items);
        for item in items {
            let Item::Mod(child) = item else { continue };
            if tests == UnitTests::Skipped && is_unit_tests(child) {
                continue;
            }
            let name = &child.ident;
            self.modules.entry(path.clone()).or_default().children.push(name.to_string());
            let inner_folder = format!("{folder}{name}/");
            if let Some((_, items)) = &child.content {
                self.add(sources, tests, joined(&path, name), file, &inner_folder, items);
                continue;
            }
            let mut files: Vec<_> = named_files(child).iter().map(|named| folder_of(file).to_owned() + named).collect();
            if files.is_empty() {
                let beside = format!("{folder}{name}.rs");
                files.push(if sources.contains_key(&beside) { beside } else { format!("{inner_folder}mod.rs") });
            }
            for file in files {
                self.add(sources, tests, joined(&path, name), &file, &inner_folder, &parse(sources, &file));
            }
        }
    }

    /// Where `path`, written in the module `from`, leads.
    fn resolve(&self, from: &[String], path: &[String], followed: usize) -> Target {
        let mut module = from.to_vec();
        for segment in path {
            match segment.as_str() {
                "crate" => module.clear(),
                "self" => {}
                "super" => _ = module.pop(),
                name => match self.look_up(from, &module, name, followed) {
                    Target::Module(next) => module = next,
                    end @ (Target::Item(_) | Target::Elsewhere) => return end,
                },
            }
        }
        Target::Module(module)
    }

    /// What `name` in the module at `path` means to the module `user`.
    ///
    /// Only an ancestor's imports are followed. Any other module answers for what it re-exports.
    fn look_up(&self, user: &[String], path: &[String], name: &str, followed: usize) -> Target {
        let module = &self.modules[path];
        if module.children.iter().any(|child| child == name) {
            return Target::Module(joined(path, name));
        }
        if !user.starts_with(path) || module.defined.contains(name) {
            return Target::Item(path.into());
        }
        if followed == MOST_IMPORTS_FOLLOWED {
            return Target::Elsewhere;
        }
        if let Some(import) = module.imports.get(name) {
            return self.resolve(path, import, followed + 1);
        }
        for glob in &module.globs {
            let Target::Module(source) = self.resolve(path, glob, followed + 1) else { continue };
            let offered = &self.modules[&source];
            let has_it = offered.defined.contains(name)
                || offered.imports.contains_key(name)
                || offered.children.iter().any(|child| child == name);
            if has_it {
                return self.look_up(path, &source, name, followed + 1);
            }
        }
        Target::Elsewhere
    }

    /// Every use of a module, or of anything within it, by a sibling or anything within that.
    fn dependencies(&self) -> Vec<Dependency> {
        let mut all = Vec::new();
        for (user, module) in &self.modules {
            // In code, a lone name is never a module's, though a variable may share it.
            let is_variable = |path| matches!(self.resolve(user, path, 0), Target::Module(_));
            let inline = module.inline.iter().filter(|&path| path.len() > 1 || !is_variable(path));
            for path in module.used.iter().chain(inline) {
                let (Target::Module(target) | Target::Item(target)) = self.resolve(user, path, 0) else { continue };
                let Some(fork) = user.iter().zip(&target).position(|(ours, theirs)| ours != theirs) else { continue };
                all.push(Dependency {
                    parent: user[..fork].into(),
                    user: user[fork].clone(),
                    used: target[fork].clone(),
                    evidence: module.evidence(path),
                });
            }
        }
        all
    }
}

fn parse(sources: &Sources, file: &str) -> Vec<Item> {
    let text = sources.get(file).unwrap_or_else(|| panic!("src/{file} is missing"));
    syn::parse_file(text).unwrap_or_else(|error| panic!("src/{file}: {error}")).items
}

/// One child of `parent` uses another.
struct Dependency {
    parent: Segments,
    user: String,
    used: String,
    evidence: String,
}

/// The uses of a top-level module that `lib.rs` declares after its user.
fn uses_of_later_modules(sources: &Sources) -> BTreeSet<String> {
    let library = Crate::read(sources, "lib.rs", UnitTests::Skipped);
    let order = &library.modules[&Vec::new()].children;
    let position = |name: &String| order.iter().position(|module| module == name);
    let mut faults = BTreeSet::new();
    for Dependency { parent, user, used, evidence } in library.dependencies() {
        if parent.is_empty() && position(&used) > position(&user) {
            faults.insert(format!("{user} comes before {used}, but {evidence}"));
        }
    }
    faults
}

/// The shortest cycle that begins with `first`, if there is one.
fn shortest_cycle<'a>(all: &'a [Dependency], first: &'a Dependency) -> Option<Vec<&'a Dependency>> {
    let mut reached = BTreeSet::from([&first.used]);
    let mut chains = VecDeque::from([vec![first]]);
    while let Some(chain) = chains.pop_front() {
        let end = &chain[chain.len() - 1].used;
        if *end == first.user {
            return Some(chain);
        }
        for next in all.iter().filter(|next| next.parent == first.parent && next.user == *end) {
            if reached.insert(&next.used) {
                chains.push_back([&chain[..], &[next]].concat());
            }
        }
    }
    None
}

/// The cycles among the children of any module of the crate at `root`, each told once.
fn cycles(sources: &Sources, root: &str) -> BTreeSet<String> {
    let all = Crate::read(sources, root, UnitTests::Skipped).dependencies();
    let mut told = BTreeSet::new();
    let mut faults = BTreeSet::new();
    for cycle in all.iter().filter_map(|first| shortest_cycle(&all, first)) {
        let members: BTreeSet<_> = cycle.iter().map(|step| joined(&step.parent, &step.user)).collect();
        if told.insert(members) {
            let steps: Vec<_> = cycle.iter().map(|step| step.evidence.as_str()).collect();
            faults.insert(steps.join("; "));
        }
    }
    faults
}

const COMMAND_ROOT: &str = "bin/offblas/main.rs";

/// What the command names of the library, other than its facade.
fn uses_beyond_the_facade(sources: &Sources) -> BTreeSet<String> {
    let mut faults = BTreeSet::new();
    for module in Crate::read(sources, COMMAND_ROOT, UnitTests::Read).modules.values() {
        for path in module.used.iter().chain(module.inline.iter().filter(|path| path.len() > 1)) {
            if path[0] == "offblas" && path.get(1).is_none_or(|name| name != "facade") {
                faults.insert(module.evidence(path));
            }
        }
    }
    faults
}

fn our_sources() -> Sources {
    let root = std::path::PathBuf::from(source("src"));
    let mut sources = Sources::new();
    let mut pending = vec![root.clone()];
    while let Some(path) = pending.pop() {
        if path.is_dir() {
            pending.extend(path.read_dir().unwrap().map(|entry| entry.unwrap().path()));
        } else if path.extension().is_some_and(|extension| extension == "rs") {
            let name = path.strip_prefix(&root).unwrap().display().to_string();
            sources.insert(name, std::fs::read_to_string(&path).unwrap());
        }
    }
    sources
}

#[track_caller]
fn assert_none(faults: BTreeSet<String>) {
    assert!(faults.is_empty(), "\n{}\n", Vec::from_iter(faults).join("\n"));
}

#[test]
fn each_module_uses_only_those_declared_before_it() {
    assert_none(uses_of_later_modules(&our_sources()));
}

#[test]
fn no_files_of_the_library_form_a_cycle() {
    assert_none(cycles(&our_sources(), "lib.rs"));
}

#[test]
fn no_files_of_the_command_form_a_cycle() {
    assert_none(cycles(&our_sources(), COMMAND_ROOT));
}

#[test]
fn the_command_names_only_the_facade() {
    assert_none(uses_beyond_the_facade(&our_sources()));
}

/// The checks themselves, on made-up sources.
mod checker {
    use super::*;

    fn sources(files: &[(&str, &str)]) -> Sources {
        files.iter().map(|&(name, text)| (name.into(), text.into())).collect()
    }

    /// The cycles in a module whose file `a` uses its folder `b`, where `b/inner.rs` holds this text.
    fn cycles_with(inner: &str) -> Vec<String> {
        let files = [
            ("lib.rs", "mod top;"),
            ("top/mod.rs", "mod a; mod b; mod c; pub use a::{First as Renamed}; pub use c::*; pub struct Parents;"),
            ("top/a.rs", "use super::b::Second; pub struct First;"),
            ("top/b/mod.rs", "mod inner; pub struct Second;"),
            ("top/b/inner.rs", inner),
            ("top/c.rs", "pub struct Third(super::a::First);"),
        ];
        cycles(&sources(&files), "lib.rs").into_iter().collect()
    }

    #[test]
    fn a_cycle_is_told_with_each_of_its_steps() {
        assert_eq!(
            cycles_with("use crate::top::c::Third;"),
            ["src/top/a.rs names super::b::Second; src/top/b/inner.rs names crate::top::c::Third; \
              src/top/c.rs names super::a::First"]
        );
    }

    #[test]
    fn a_cycle_is_found_however_it_is_written() {
        for inner in [
            "use super::super::{Parents, a::{self}};",
            "use crate::top::a::*;",
            "use crate::top::Renamed;",
            "use crate::top::Third;",
            "use crate::top::*; type T = Renamed;",
            "use crate::top as up; type T = Vec<up::a::First>;",
            "fn f() { use crate::top::a; }",
            "fn f() { let _ = super::super::a::First; }",
            "fn f() { assert!(matches!(x, crate::top::Renamed)); }",
            "macro_rules! m { () => { use $crate::top::{Parents, a::First}; } }",
            "mod nested { type T = super::super::super::Renamed; }",
        ] {
            assert_eq!(cycles_with(inner).len(), 1, "{inner}");
        }
    }

    #[test]
    fn what_only_looks_like_one_is_none() {
        for inner in [
            "use crate::top::Parents; use super::Second;",
            "use crate::top::*; fn f(a: Parents) { drop(a); }",
            "use log::log; fn f() { log!(\"crate::top::a::First\"); }",
            "/// See [`crate::top::a::First`].\npub(in crate::top) fn f() {}",
            "#[cfg(test)] mod tests { use crate::top::a::First; }",
        ] {
            assert_eq!(cycles_with(inner), [""; 0], "{inner}");
        }
    }

    #[test]
    fn every_processors_file_is_read() {
        let lib = r#"#[cfg_attr(x, path = "x.rs")] #[cfg_attr(y, path = "y.rs")] mod arch; #[path = "z.rs"] mod b;"#;
        let files = [("lib.rs", lib), ("x.rs", ""), ("y.rs", "use crate::b;"), ("z.rs", "use crate::arch;")];
        assert_eq!(
            Vec::from_iter(cycles(&sources(&files), "lib.rs")),
            ["src/x.rs or src/y.rs names crate::b; src/z.rs names crate::arch"]
        );
    }

    #[test]
    fn the_order_is_that_of_the_mod_lines() {
        let faults = |lib| {
            let files = [("lib.rs", lib), ("low.rs", "pub struct Low;"), ("high.rs", "type T = crate::low::Low;")];
            Vec::from_iter(uses_of_later_modules(&sources(&files)))
        };
        assert_eq!(faults("mod low; mod high;"), [""; 0]);
        assert_eq!(faults("mod high; mod low;"), ["high comes before low, but src/high.rs names crate::low::Low"]);
    }

    #[test]
    fn any_way_around_the_facade_is_found() {
        let faults =
            |text| uses_beyond_the_facade(&sources(&[(COMMAND_ROOT, "mod run;"), ("bin/offblas/run.rs", text)]));
        assert_none(faults("use offblas::facade::{self, Report}; fn f(offblas: u8) { offblas::facade::g(offblas) }"));
        for text in [
            "use offblas::{facade, sys};",
            "use offblas::*;",
            "use offblas as library;",
            "extern crate offblas as library;",
            "fn f() { println!(\"{}\", ::offblas::sys::threads::count()); }",
            "#[cfg(test)] mod tests { type T = offblas::config::Settings; }",
        ] {
            assert_eq!(faults(text).len(), 1, "{text}");
        }
    }
}
