//! Guesses which files a process is going to load, so that their probes are there first. A wrong
//! guess costs nothing, and a file that is missed gets its probes when it is mapped.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io::Read;
use std::os::unix::ffi::OsStrExt;
use std::os::unix::fs::FileExt;
use std::path::{Path, PathBuf};

use object::read::elf::Dyn;
use object::{LittleEndian as LE, elf};

use crate::binary::CodeFile;
use crate::model::Pid;
use crate::system::credentials::act_as;
use crate::system::descriptors::descriptor_path;
use crate::system::root::Root;

const USUAL_DIRECTORIES: [&str; 3] = ["/lib", "/usr/lib", "/usr/local/lib"];
const MAX_FILES: usize = 512;
const MAX_CACHE_BYTES: u64 = 16 << 20;

/// What one process looks for files with.
pub struct Surroundings {
    root: Root,
    directory: PathBuf,
    environment: Vec<u8>,
    /// The bytes of `ld.so.cache`, which hold the whole path of each library that the loader knows.
    cache: Vec<u8>,
}

fn split(list: &[u8], separators: &[u8]) -> Vec<PathBuf> {
    let parts = list.split(|byte| separators.contains(byte)).filter(|it| !it.is_empty());
    parts.map(|it| OsStr::from_bytes(it).into()).collect()
}

impl Surroundings {
    pub fn of(pid: Pid) -> Option<Self> {
        let (root, mut cache) = (Root::of(pid)?, Vec::new());
        if let Some(file) = root.open("/etc/ld.so.cache".as_ref()) {
            let _ = file.take(MAX_CACHE_BYTES).read_to_end(&mut cache);
        }
        let directory = fs::read_link(format!("/proc/{pid}/cwd")).ok()?;
        Some(Self {
            root,
            directory,
            environment: fs::read(format!("/proc/{pid}/environ")).ok()?,
            cache,
        })
    }

    fn variable(&self, name: &str) -> Vec<PathBuf> {
        let mut entries = self.environment.split(|&byte| byte == 0);
        let value = entries.find_map(|it| it.strip_prefix(name.as_bytes())?.strip_prefix(b"="));
        split(value.unwrap_or_default(), b":")
    }

    fn open(&self, path: &Path) -> Option<fs::File> {
        let open = || Ok(self.root.open(&self.directory.join(path)));
        act_as(self.root.owner.as_ref(), open).ok()?
    }

    fn code_at(&self, path: &Path) -> Option<CodeFile> {
        let file = self.open(path)?;
        let real_path = fs::read_link(descriptor_path(&file)).ok()?;
        CodeFile::if_elf(&real_path, file, self.root.clone()).filter(|it| it.image().is_some())
    }

    fn places_of_program(&self, word: &Path) -> Vec<PathBuf> {
        let directories = self.variable("PATH").into_iter().filter(|_| word.iter().count() == 1);
        directories.map(|it| it.join(word)).chain([word.to_owned()]).collect()
    }

    pub fn program(&self, word: &Path) -> Option<CodeFile> {
        self.places_of_program(word).iter().find_map(|path| self.code_at(path))
    }

    /// Finds a library as the loader would. `user` is the file that needs it.
    pub fn library(&self, name: &Path, user: Option<&CodeFile>) -> Option<CodeFile> {
        if name.iter().count() > 1 {
            return self.code_at(name);
        }
        let origin =
            user.and_then(|it| it.path.parent()).unwrap_or(&self.directory).to_string_lossy();
        let own = |tag| {
            let lists = user.map(|it| dynamic_strings(it, tag)).unwrap_or_default().into_iter();
            let expand = |it: PathBuf| {
                it.to_string_lossy().replace("${ORIGIN}", &origin).replace("$ORIGIN", &origin)
            };
            Vec::from_iter(lists.flat_map(|it| split(expand(it).as_bytes(), b":")))
        };
        let directories =
            [own(elf::DT_RPATH), self.variable("LD_LIBRARY_PATH"), own(elf::DT_RUNPATH)];
        let cached = split(&self.cache, b"\0")
            .into_iter()
            .filter(|it| it.is_absolute() && it.ends_with(name));
        let places = directories.into_iter().flatten().map(|it| it.join(name)).chain(cached);
        let last = USUAL_DIRECTORIES.map(Path::new).into_iter().chain([&*self.directory]);
        places.chain(last.map(|it| it.join(name))).find_map(|path| self.code_at(&path))
    }

    /// Every program that a command's words name, as in `env X=1 ./server` or `sh -c './server 5'`,
    /// and their libraries.
    pub fn files_of_command(&self, command: &[OsString]) -> Vec<CodeFile> {
        let mut words =
            Vec::from_iter(command.iter().flat_map(|it| split(it.as_bytes(), b" ;&|'\"")));
        let program = command.first().map(PathBuf::from).unwrap_or_default();
        let script = self.places_of_program(&program).iter().find_map(|path| self.open(path));
        let mut start = [0; 256];
        script.into_iter().for_each(|script| _ = script.read_at(&mut start, 0));
        let line = start.split(|byte| b"\n\0".contains(byte)).next().unwrap_or_default();
        words.extend(split(line.strip_prefix(b"#!").unwrap_or_default(), b" \t"));

        let preloaded =
            self.variable("LD_PRELOAD").into_iter().filter_map(|it| self.library(&it, None));
        let named = [program].into_iter().chain(words.into_iter().take(MAX_FILES));
        let (mut files, mut waiting) =
            (Vec::new(), Vec::from_iter(named.filter_map(|it| self.program(&it)).chain(preloaded)));
        waiting.reverse();
        while let Some(file) = waiting.pop().filter(|_| files.len() < MAX_FILES) {
            if !files.iter().any(|known: &CodeFile| known.path == file.path) {
                let needed = dynamic_strings(&file, elf::DT_NEEDED);
                waiting.extend(needed.iter().filter_map(|name| self.library(name, Some(&file))));
                files.push(file);
            }
        }
        files
    }
}

fn dynamic_strings(file: &CodeFile, tag: i64) -> Vec<PathBuf> {
    let read = || {
        let elf = file.image()?.elf()?;
        let sections = elf.elf_section_table();
        let (entries, strings) = sections.dynamic(LE, elf.data()).ok()??;
        let strings = sections.strings(LE, elf.data(), strings).ok()?;
        let chosen = entries.iter().filter(|entry| entry.d_tag(LE) == tag);
        Some(
            chosen
                .filter_map(|it| Some(OsStr::from_bytes(it.string(LE, strings).ok()?).into()))
                .collect(),
        )
    };
    read().unwrap_or_default()
}
