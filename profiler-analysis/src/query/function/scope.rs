//! The class, package and module that each function is in.

use rustc_hash::{FxHashMap, FxHashSet};

use super::labels::Family;
use super::places::{distinct_endings, file_name};
use super::{FunctionId, FunctionKind, Language, python, scripts, syntax};
use crate::model::{BUILT_IN_MODULE, CodeKind, Frame, Id, Profile};
use crate::query::Query;

/// What the functions of a query together say about their scopes.
pub struct Scopes<'a> {
    python: python::Layout<'a>,
    /// By path, as much of it as tells a script from the others.
    scripts: FxHashMap<&'a str, String>,
    /// The classes that more than one script has.
    shared_classes: FxHashSet<String>,
}

impl<'a> Scopes<'a> {
    pub fn new(query: &Query<'a>) -> Self {
        let (mut python, mut paths) = (python::Layout::default(), FxHashSet::default());
        let mut by_class = FxHashMap::<&str, FxHashSet<&str>>::default();
        for &id in &query.labels.used {
            let Some(path) = script_of(query, id) else { continue };
            paths.insert(path);
            python.notice(path, false);
            // In Ruby, PHP and Perl a class is the same in every file that adds to it.
            if let Some(class) =
                own_class(query, id).filter(|_| script_language(query, id).is_none())
            {
                by_class.entry(class).or_default().insert(path);
            }
        }
        if !paths.is_empty() {
            main_scripts(query.profile).into_iter().for_each(|path| python.notice(path, true));
        }
        let paths = Vec::from_iter(paths.into_iter().map(Some));
        let endings = paths.iter().zip(distinct_endings(&paths));
        Self {
            python,
            scripts: endings.filter_map(|(path, ending)| Some(((*path)?, ending?))).collect(),
            shared_classes: by_class
                .into_iter()
                .filter(|it| it.1.len() > 1)
                .map(|it| it.0.into())
                .collect(),
        }
    }

    pub fn module(&self, query: &Query<'a>, id: FunctionId) -> Option<&str> {
        let script = script_of(query, id).and_then(|path| self.scripts.get(path));
        script.map(|it| &**it).or_else(|| query.functions.module(query.profile, id).map(file_name))
    }

    pub fn class(&self, query: &Query<'a>, id: FunctionId) -> Option<String> {
        let class = own_class(query, id)?;
        let script = self.module(query, id).filter(|_| self.shared_classes.contains(class));
        Some(script.map_or(class.into(), |script| format!("{class} ({script})")))
    }

    pub fn package(&self, query: &Query<'a>, id: FunctionId) -> Option<String> {
        let file = query.functions.file(query.profile, id);
        if let Some(language) = script_language(query, id) {
            let path = query.functions.module(query.profile, id).or(file)?;
            let package = scripts::package_of(language, query.functions.name(id), path)?;
            return Some(if language == Language::Perl {
                package.replace('/', "::")
            } else {
                package.into()
            });
        }
        match file.filter(|_| is_python(query, id)) {
            Some(file) => Some(self.python.package_of(file).into()),
            None => {
                let (name, path) =
                    (query.functions.name(id), query.functions.module(query.profile, id));
                let of_script = package_of_script(name, path.or(file).unwrap_or_default());
                of_script.or_else(|| syntax::package_of(name, file)).map(Into::into)
            }
        }
    }
}

/// An npm package, Node itself, JavaScript's own functions, or a module of Erlang's.
fn package_of_script<'a>(name: &'a str, path: &'a str) -> Option<&'a str> {
    if let Some((_, inside)) = path.rsplit_once("node_modules/") {
        let end = inside.match_indices('/').nth(inside.starts_with('@').into())?.0;
        return Some(&inside[..end]);
    }
    let of_erlang = || name.split_once(':').filter(|_| path.ends_with(".erl")).map(|it| it.0);
    path.starts_with("node:")
        .then_some("node")
        .or((path == BUILT_IN_MODULE).then_some(path))
        .or_else(of_erlang)
}

fn script_of<'a>(query: &Query<'a>, id: FunctionId) -> Option<&'a str> {
    let is_managed = query.functions.family(query.profile, id) == Family::Managed;
    query.functions.file(query.profile, id).filter(|_| is_managed)
}

/// A script need not end in `.py`, and no other runtime has frames in a file without an ending.
fn is_python(query: &Query, id: FunctionId) -> bool {
    let is_generated = query.functions.get(id).kind == FunctionKind::Code(CodeKind::Jit);
    let has_no_ending = || script_of(query, id).is_some_and(|it| !file_name(it).contains('.'));
    query
        .functions
        .language(query.profile, id)
        .map_or(is_generated && has_no_ending(), |it| it == Language::Python)
}

fn script_language(query: &Query, id: FunctionId) -> Option<Language> {
    query.functions.language(query.profile, id).filter(|&it| scripts::is_script(it))
}

fn own_class<'q>(query: &'q Query, id: FunctionId) -> Option<&'q str> {
    if let Some(language) = script_language(query, id) {
        return scripts::class_of(language, query.functions.name(id));
    }
    let class_of = if is_python(query, id) { python::class_of } else { syntax::class_of };
    class_of(query.functions.name(id))
}

/// The files whose module code is the outermost Python frame of a stack.
fn main_scripts(profile: &Profile) -> FxHashSet<&str> {
    let mut scripts = FxHashSet::default();
    let mut is_in_python = Vec::with_capacity(profile.stacks.len());
    for (_, node) in profile.stacks.iter() {
        let is_called = node.caller.is_some_and(|it| is_in_python[it.index()]);
        let symbol = match profile.frames[node.frame] {
            Frame::Named { symbol, kind, .. } if !is_called => {
                let path = symbol.file.map(|it| &*profile.strings[it]);
                let is_script = |it: &&str| kind == CodeKind::Jit || it.ends_with(".py");
                path.filter(is_script).map(|path| (&*profile.strings[symbol.name], path))
            }
            _ => None,
        };
        scripts.extend(symbol.filter(|(name, _)| name.starts_with("<module")).map(|it| it.1));
        is_in_python.push(is_called || symbol.is_some());
    }
    scripts
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_script_is_in_its_innermost_npm_package() {
        for (name, path, package) in [
            ("f", "/app/node_modules/a/node_modules/b/lib/index.js", Some("b")),
            ("f", "/app/node_modules/@scope/b/index.js", Some("@scope/b")),
            ("update", "node:internal/crypto/hash", Some("node")),
            ("lists:map/2", "lists.erl", Some("lists")),
            ("f", "/app/index.js", None),
        ] {
            assert_eq!(package_of_script(name, path), package);
        }
    }
}
