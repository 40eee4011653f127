//! Python's packages, which a function's file tells and its name does not.

use super::places::file_name;

/// Directories that are known to be on `sys.path`, and those known to be packages.
#[derive(Default)]
pub struct Layout<'a> {
    roots: Vec<&'a str>,
    packages: Vec<&'a str>,
}

fn directory(path: &str) -> &str {
    path.rsplit_once('/').map_or("", |(directory, _)| directory)
}

impl<'a> Layout<'a> {
    /// `is_outermost` says that no other Python code called it, so that it is a script.
    pub fn notice(&mut self, file: &'a str, is_outermost: bool) {
        let (list, is_news) = match file_name(file) {
            "__init__.py" | "__main__.py" => (&mut self.packages, true),
            _ => (&mut self.roots, is_outermost && installed(file).is_none()),
        };
        if is_news && !file.starts_with('<') && !list.contains(&directory(file)) {
            list.push(directory(file));
        }
    }

    /// The first word of the name that the file is imported by.
    pub fn package_of(&self, file: &'a str) -> &'a str {
        if let Some(module) = file.strip_prefix("<frozen ") {
            return module.split(['.', '>']).next().unwrap_or(module);
        }
        let below = |directory: &&str| file.strip_prefix(directory)?.strip_prefix('/');
        let outermost_package =
            self.packages.iter().filter(|it| below(it).is_some()).min_by_key(|it| it.len());
        let in_root = self.roots.iter().filter_map(below).min_by_key(|it| it.len());
        // By custom a project keeps its packages in `src`, which is not one itself.
        let in_root = in_root.map(|it| it.strip_prefix("src/").unwrap_or(it));
        let imported = installed(file)
            .or(in_root)
            .or_else(|| Some(file.rsplit_once("/src/")?.1))
            .or(outermost_package.map(|it| file_name(it)))
            .unwrap_or(file_name(file));
        let first = imported.split('/').next().unwrap_or(imported);
        first.strip_suffix(".py").unwrap_or(first)
    }
}

/// The part of a path below `site-packages` or the standard library's directory.
fn installed(file: &str) -> Option<&str> {
    let after = |marker| file.rsplit_once(marker).map(|it| it.1);
    let standard = || {
        ["/lib/python3.", "/lib64/python3."]
            .into_iter()
            .find_map(after)?
            .split_once('/')
            .map(|it| it.1)
    };
    after("/site-packages/").or(after("/dist-packages/")).or_else(standard)
}

/// Of `Class.method`, and of what is defined inside that.
pub fn class_of(name: &str) -> Option<&str> {
    let method = name.split(".<locals>").next().filter(|it| !it.starts_with('<'))?;
    method.rsplit_once('.').map(|(class, _)| class)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_package_is_the_first_word_of_an_import() {
        let mut layout = Layout::default();
        layout.notice("/srv/job/train.py", true);
        layout.notice("/opt/shop/store/__init__.py", false);
        layout.notice("/usr/lib/python3.11/threading.py", true);
        for (file, package) in [
            ("/v/lib/python3.12/site-packages/torch/nn/modules/linear.py", "torch"),
            ("/usr/lib/python3/dist-packages/six.py", "six"),
            ("/usr/lib/python3.11/asyncio/base_events.py", "asyncio"),
            ("/usr/lib/python3.11/json/__init__.py", "json"),
            ("/usr/lib/python3.11/threading.py", "threading"),
            ("<frozen importlib._bootstrap>", "importlib"),
            ("/srv/job/train.py", "train"),
            ("/srv/job/models/vision/net.py", "models"),
            ("/opt/shop/store/db/rows.py", "store"),
            ("/home/a/tool/src/tool/cli/main.py", "tool"),
            ("<string>", "<string>"),
        ] {
            assert_eq!(layout.package_of(file), package, "{file}");
        }
        let classes =
            ["A.B.f", "A.f.<locals>.<lambda>", "f.<locals>.g", "<module a.py>"].map(class_of);
        assert_eq!(classes, [Some("A.B"), Some("A"), None, None]);
    }
}
