//! Looking a name up as the loader would, but without its lock.

use super::object::{Address, Object};
use once_cell::race::OnceBox;
use std::ffi::{OsStr, OsString};
use std::os::unix::fs::MetadataExt;
use std::path::Path;
use std::sync::Arc;

/// Some objects, in the order that they are searched. It keeps none of them loaded.
#[derive(Clone, Debug)]
pub struct Scope(Arc<[Object]>);

/// What an object's dynamic section says of other objects.
#[derive(Default)]
struct Links {
    soname: Option<OsString>,
    needed: Vec<OsString>,
    filtees: Vec<OsString>,
}

/// Every object, with its links.
struct Graph(Vec<(Object, Links)>);

impl Graph {
    fn new() -> Self {
        let with_links = |object: Object| {
            let links = object.read(|section| {
                Some(Links {
                    soname: section.soname().map(OsStr::to_owned),
                    needed: section.needed().map(OsStr::to_owned).collect(),
                    filtees: section.filtees().map(OsStr::to_owned).collect(),
                })
            });
            (object, links.unwrap_or_default())
        };
        Self(Object::all().into_iter().map(with_links).collect())
    }

    /// The position of the object that the loader gave for `name`.
    fn find(&self, name: &OsStr) -> Option<usize> {
        let is_named = |(object, links): &(Object, Links)| {
            [links.soname.as_deref(), object.path.file_name(), Some(object.path.as_os_str())].contains(&Some(name))
        };
        // In conda, `libblas.so.3` and `liblapack.so.3` are links to one library, which has a third name.
        let file = |path: &Path| path.metadata().ok().map(|file| (file.dev(), file.ino()));
        let is_linked = |(object, _): &(Object, Links)| {
            file(&object.path.with_file_name(name)).is_some_and(|linked| Some(linked) == file(&object.path))
        };
        self.0.iter().position(is_named).or_else(|| self.0.iter().position(is_linked))
    }

    fn find_all<'a>(&'a self, names: &'a [OsString]) -> impl Iterator<Item = usize> {
        names.iter().filter_map(|name| self.find(name))
    }

    /// Adds an object to a search list, after those that it filters, unless it is there.
    fn add(&self, position: usize, list: &mut Vec<usize>) {
        for position in self.find_all(&self.0[position].1.filtees).chain([position]) {
            if !list.contains(&position) {
                list.push(position);
            }
        }
    }

    fn scope(&self, positions: impl IntoIterator<Item = usize>) -> Scope {
        Scope(positions.into_iter().map(|position| self.0[position].0.clone()).collect())
    }
}

impl Object {
    /// The object and all that it depends on, breadth first.
    pub fn scope(&self) -> Scope {
        let (graph, mut list) = (Graph::new(), Vec::new());
        if let Some(position) = graph.0.iter().position(|(object, _)| object.span == self.span) {
            graph.add(position, &mut list);
        }
        for index in 0.. {
            let Some(&position) = list.get(index) else { break };
            graph.find_all(&graph.0[position].1.needed).for_each(|needed| graph.add(needed, &mut list));
        }
        graph.scope(list)
    }

    /// Whether it was loaded with the program, and so is never unloaded.
    pub fn is_initial(&self) -> bool {
        self.position < Scope::initial().0.len()
    }

    /// The dynamic loader itself.
    pub fn loader() -> Option<&'static Self> {
        Scope::initial().0.iter().find(|object| object.defines("_r_debug") && object.defines("__tls_get_addr"))
    }
}

impl Scope {
    /// The objects that were loaded with the program: it, its preloads, and all that those depend on.
    pub fn initial() -> &'static Self {
        static INITIAL: OnceBox<Scope> = OnceBox::new();
        INITIAL.get_or_init(|| {
            // Preloads lie between the program and its first dependency.
            let (graph, mut count, mut position) = (Graph::new(), 1, 0);
            while position < count {
                count = graph.find_all(&graph.0[position].1.needed).fold(count, |count, needed| count.max(needed + 1));
                position += 1;
            }
            Box::new(graph.scope(0..count))
        })
    }

    /// Its objects.
    pub fn objects(&self) -> &[Object] {
        &self.0
    }

    /// The first definition of `name`.
    pub fn symbol(&self, name: &str) -> Option<Address> {
        self.0.iter().find_map(|object| object.symbol(name))
    }
}
