//! The classes and packages of Ruby, PHP and Perl, and which of their files are installed.

use super::Language;
use crate::model::BUILT_IN_MODULE;

/// Where a script's file comes from.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Origin<'a> {
    /// It came with the interpreter.
    Standard,
    /// A gem, a package of Composer's or a module from CPAN, with its name.
    Package(&'a str),
    Own,
}

pub fn is_script(language: Language) -> bool {
    matches!(language, Language::Ruby | Language::Php | Language::Perl)
}

/// `name` is that of a function in the file.
pub fn origin<'a>(language: Language, name: &'a str, path: &'a str) -> Origin<'a> {
    let after = |markers: &[&str]| markers.iter().find_map(|it| Some(path.rsplit_once(it)?.1));
    let first = |rest: &'a str| rest.split(['/', '.']).next().unwrap_or(rest);
    let has = |parts: &[&str]| parts.iter().any(|it| path.contains(it));
    let package = match language {
        _ if path == BUILT_IN_MODULE || path.starts_with("<internal:") => return Origin::Standard,
        // Libraries run most of these. Hidden, each counts for whoever ran it.
        Language::Perl if is_eval(name) => return Origin::Standard,
        Language::Ruby => match after(&["/gems/"]) {
            // The gems' specifications are in a folder that is named for Ruby's version.
            Some(rest) if rest.contains("/specifications/") => Some("rubygems"),
            Some(rest) => Some(without_version(rest.split('/').next().unwrap_or(rest))),
            None if has(&["/vendor_ruby/rubygems"]) => return Origin::Standard,
            None => after(&["/vendor_ruby/", "/site_ruby/"]).map(|rest| first(past_version(rest))),
        },
        Language::Php => after(&["/vendor/"])
            .map(|rest| rest.match_indices('/').take(2).last().map_or(rest, |it| &rest[..it.0]))
            .or_else(|| after(&["/share/php/", "/share/pear/"]).map(first)),
        _ => {
            let is_installed =
                has(&["/site_perl/", "/vendor_perl/", "/share/perl5/", "/local/lib/perl5/"])
                    || has(&[
                        "/local/share/perl/",
                        "/local/lib/x86_64-linux-gnu/perl/",
                        "-linux-gnu/perl5/",
                    ]);
            is_installed.then(|| perl_module(name, path))
        }
    };
    let is_standard = match language {
        Language::Ruby => has(&["/lib/ruby/", "/lib64/ruby/", "/share/ruby/", "-linux-gnu/ruby/"]),
        // Under a prefix that has "perl" in its name, as perlbrew's, the version comes straight after `lib`.
        Language::Perl => {
            has(&["/lib/perl5/", "/lib64/perl5/", "/share/perl/", "-linux-gnu/perl", "/lib/5."])
        }
        _ => false,
    };
    package.map(Origin::Package).or(is_standard.then_some(Origin::Standard)).unwrap_or(Origin::Own)
}

/// Whether it is the top level of an installed command, which as a rule only calls into a package.
pub fn is_launcher(name: &str, path: &str) -> bool {
    (["<main>", "main::BEGIN"].contains(&name) || name.starts_with("<top "))
        && path.contains("/bin/")
        && ![".rb", ".php", ".pl"].iter().any(|it| path.ends_with(it))
}

fn is_eval(name: &str) -> bool {
    name.starts_with("<top (eval ")
}

/// A gem's folder has its version, or a commit, and may have a platform after that.
fn without_version(folder: &str) -> &str {
    let is_version = |rest: &str| {
        rest.starts_with(|it: char| it.is_ascii_digit())
            && rest.split('-').next().is_some_and(|it| it.contains('.'))
            || rest.len() == 12 && rest.bytes().all(|it| it.is_ascii_hexdigit())
    };
    let end = folder.match_indices('-').find(|it| is_version(&folder[it.0 + 1..]));
    end.map_or(folder, |it| &folder[..it.0])
}

fn past_version(path: &str) -> &str {
    path.split_once('/')
        .filter(|_| path.starts_with(|it: char| it.is_ascii_digit()))
        .map_or(path, |it| it.1)
}

/// A distribution's modules nearly always share the first two words of their names. For a file's top
/// level they come from its path, and have `/` between them.
fn perl_module<'a>(name: &'a str, path: &'a str) -> &'a str {
    match class_of(Language::Perl, name) {
        Some(class) => class.match_indices("::").nth(1).map_or(class, |it| &class[..it.0]),
        None if is_eval(name) => "(eval)",
        None => {
            let inside = &path[path.rfind("perl").unwrap_or(0)..];
            let mut rests = inside.match_indices('/').map(|it| &inside[it.0 + 1..]);
            let module = rests
                .find(|it| it.starts_with(char::is_uppercase) || !it.contains('/'))
                .unwrap_or(path);
            let module = module.match_indices('/').nth(1).map_or(module, |it| &module[..it.0]);
            module.split('.').next().unwrap_or(module)
        }
    }
}

pub fn class_of(language: Language, name: &str) -> Option<&str> {
    if name.starts_with(['<', '[']) {
        return None;
    } else if language != Language::Ruby {
        // An XS function may list several names.
        return Some(name.split('|').next()?.rsplit_once("::")?.0);
    }
    let own = name.rsplit(" in ").next().filter(|it| !it.starts_with('<'))?;
    // The name of a class that has none starts with `#<`.
    own.char_indices().skip(1).find(|it| matches!(it.1, '#' | '.')).map(|it| &own[..it.0])
}

/// A package's name, the language's for what came with it, or else the outermost namespace.
pub fn package_of<'a>(language: Language, name: &'a str, path: &'a str) -> Option<&'a str> {
    let outermost = |scope: &'a str| scope.split([':', '\\']).next();
    let namespace = || class_of(language, name).or_else(|| Some(name.rsplit_once('\\')?.0));
    match origin(language, name, path) {
        Origin::Package(package) => Some(package),
        Origin::Standard if path == BUILT_IN_MODULE => Some(path),
        Origin::Standard if language == Language::Perl => Some(perl_module(name, path)),
        Origin::Standard => path
            .rsplit_once("ruby/")
            .and_then(|it| past_version(it.1).split(['/', '.']).next())
            .or(Some(BUILT_IN_MODULE)),
        Origin::Own => namespace().and_then(outermost).or(path.rsplit('/').next()),
    }
}

#[cfg(test)]
mod tests {
    use super::Language::{Perl, Php, Ruby};
    use super::*;

    #[test]
    fn a_function_has_a_class_a_package_and_an_origin() {
        // Language, name, path, class, package, and the origin's initial.
        let cases = [
            (
                Ruby,
                "block in Rack::Lint#call",
                "/var/lib/gems/3.1.0/gems/rack-2.2.6/lib/rack/lint.rb",
                "Rack::Lint rack P",
            ),
            (
                Ruby,
                "A.b",
                "/app/vendor/bundle/ruby/3.3.0/gems/aws-sdk-s3-1.2.3-x86_64-linux/lib/a.rb",
                "A aws-sdk-s3 P",
            ),
            (
                Ruby,
                "A#b",
                "/lib/ruby/gems/3.4.0/bundler/gems/my-gem-0123456789ab/lib/a.rb",
                "A my-gem P",
            ),
            (Ruby, "Rack.release", "/usr/lib/ruby/vendor_ruby/rack.rb", "Rack rack P"),
            (
                Ruby,
                "RDoc::Parser#scan",
                "/usr/lib/ruby/3.1.0/rdoc/parser.rb",
                "RDoc::Parser rdoc S",
            ),
            (Ruby, "Integer#times", "<internal:numeric>", "Integer [built-in] S"),
            (Ruby, "Array#each", "[built-in]", "Array [built-in] S"),
            (Ruby, "Shop::Cart#<=>", "/app/cart.rb", "Shop::Cart Shop O"),
            (Ruby, "block in <top a.rb>", "/app/a.rb", "- a.rb O"),
            (
                Php,
                "Twig\\Lexer::tokenize",
                "/srv/vendor/twig/twig/src/Lexer.php",
                "Twig\\Lexer twig/twig P",
            ),
            (Php, "<top ClassLoader.php>", "/srv/vendor/composer/ClassLoader.php", "- composer P"),
            (Php, "Twig\\Lexer::tokenize", "/usr/share/php/Twig/Lexer.php", "Twig\\Lexer Twig P"),
            (Php, "App\\helper", "/srv/src/helpers.php", "- App O"),
            (
                Perl,
                "Image::ExifTool::XMP::Parse",
                "/usr/share/perl5/Image/ExifTool/XMP.pm",
                "Image::ExifTool::XMP Image::ExifTool P",
            ),
            (
                Perl,
                "Pod::Man::format_text",
                "/usr/share/perl/5.36/Pod/Man.pm",
                "Pod::Man Pod::Man S",
            ),
            (
                Perl,
                "List::Util::max|min",
                "/usr/lib/x86_64-linux-gnu/perl-base/auto/List/Util/Util.so",
                "List::Util List::Util S",
            ),
            (Perl, "DBI::connect", "/opt/lib/perl5/5.32/site_perl/DBI.pm", "DBI DBI P"),
            (
                Perl,
                "<top Nikon.pm>",
                "/usr/share/perl5/Image/ExifTool/Nikon.pm",
                "- Image/ExifTool P",
            ),
            (Perl, "<top strict.pm>", "/usr/share/perl/5.36/strict.pm", "- strict S"),
            (Perl, "Carp::croak", "/a/perls/perl-5.38.2/lib/5.38.2/Carp.pm", "Carp Carp S"),
            (Perl, "<top (eval 39)>", "(eval 39)", "- (eval) S"),
            (
                Ruby,
                "<top a.gemspec>",
                "/usr/lib/ruby/gems/3.1.0/specifications/a.gemspec",
                "- rubygems P",
            ),
            (Perl, "main::run", "/usr/bin/tool", "main main O"),
        ];
        for (language, name, path, expected) in cases {
            let (class, package) = (class_of(language, name), package_of(language, name, path));
            let initial = &format!("{:?}", origin(language, name, path))[..1];
            assert_eq!([class.unwrap_or("-"), package.unwrap(), initial].join(" "), expected);
        }
    }
}
