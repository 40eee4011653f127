//! A function's source or instructions, with the cost beside each: `rprof annotate`, and the
//! page's Source panel. Whoever asks supplies the files.

mod extent;
mod jumps;
mod write;

use std::collections::BTreeMap;
use std::ops::Range;
use std::sync::Arc;

use self::extent::{CONTEXT, extent};
pub use self::write::{rows, shown_text, write_text};
use crate::model::{CodeKind, FileOffset, Frame, Measure, Module};
use crate::order::SortRows;
use crate::query::{
    Annotation, FunctionId, FunctionKind, Language, Query, QueryError, Share, short_name,
};

pub struct Instruction {
    pub address: u64,
    pub offsets: Range<FileOffset>,
    pub text: String,
    /// Where it jumps to.
    pub target: Option<u64>,
    /// Its file and line in the function that was asked for.
    pub place: Option<(String, u32)>,
}

/// Each says in [`Files::take_notes`] why it has nothing, or what is in doubt.
pub trait Files {
    /// The lines of a source file of `module`.
    fn source(&mut self, module: Option<&Module>, path: &str) -> Option<Arc<[String]>>;
    /// Those of the function called `name`, in each stretch of code that has one of `offsets`.
    fn instructions(
        &mut self,
        module: &Module,
        name: &str,
        offsets: &[FileOffset],
    ) -> Vec<Instruction>;
    fn take_notes(&mut self) -> Vec<String>;
}

#[derive(Default)]
pub struct Row {
    pub file: Option<Arc<str>>,
    /// 0 if it is unknown.
    pub line: u32,
    /// `None` without the source file.
    pub text: Option<String>,
    pub share: Share,
    /// Only an instruction has one.
    pub address: Option<u64>,
    pub target: Option<u64>,
    /// The arrows of jumps.
    pub margin: String,
}

pub struct Listing {
    pub function: FunctionId,
    pub share: Share,
    /// Among instructions, a source line comes before each run of them and has no cost.
    pub rows: Vec<Row>,
    pub notes: Vec<String>,
}

const RECURSION: &str =
    "it is recursive: a sample counts at its innermost call, and not at the lines that led there";
/// Further functions of the name are only counted.
const MOST_FUNCTIONS: usize = 20;

/// One for each function called `name`, the costliest first.
pub fn listings(
    query: &mut Query,
    name: &str,
    weight: Measure,
    with_instructions: bool,
    files: &mut dyn Files,
) -> Result<Vec<Listing>, QueryError> {
    let annotations = query.annotations(name, weight)?;
    let mut all = Vec::from_iter(annotations.iter().take(MOST_FUNCTIONS).map(|annotation| {
        let mut rows =
            if with_instructions { instruction_rows(query, annotation, files) } else { Vec::new() };
        let lacks = lacks(query, annotation, with_instructions, !rows.is_empty());
        if rows.is_empty() {
            rows = source_rows(query, annotation, files);
        }
        let recursion = annotation.is_recursive.then(|| RECURSION.into());
        let notes = lacks.into_iter().chain(recursion).chain(files.take_notes()).collect();
        Listing { function: annotation.function, share: annotation.share, rows, notes }
    }));
    if let more @ 1.. = annotations.len() - all.len() {
        all[0].notes.push(format!("{more} cheaper functions of this name are left out"));
    }
    Ok(all)
}

/// What the recording itself does not have.
fn lacks(
    query: &Query,
    annotation: &Annotation,
    wants_code: bool,
    has_code: bool,
) -> Option<String> {
    let is_native = |frame| matches!(query.profile.frames[frame], Frame::Native { .. });
    let has_offsets = annotation.sites.iter().any(|it| is_native(it.frame));
    let has_lines = annotation.sites.iter().any(|it| it.line.number > 0);
    let kind = query.functions.get(annotation.function).kind;
    let is_javascript =
        query.functions.language(query.profile, annotation.function) == Some(Language::JavaScript);
    let has_one_line = annotation.sites.windows(2).all(|it| it[0].line == it[1].line);
    let words = match (has_lines, has_offsets) {
        _ if annotation.sites.is_empty() => {
            "the choice of frames to show hides it from every stack"
        }
        _ if kind == FunctionKind::Code(CodeKind::Kernel) => {
            "rprof reads neither the kernel's source nor its code"
        }
        (false, false) => "the profile has neither lines nor addresses for it",
        (false, true) if has_code => "it has no lines, which need debug information",
        (false, true) => {
            "it has no lines, which need debug information; its instructions can be shown without"
        }
        (true, false) if query.profile.info.engine == "cpuprofile" => {
            "rprof reads only the first line of each function from a .cpuprofile"
        }
        (true, false) if is_javascript && has_one_line => {
            "if the cost is all on its first line, V8 may have kept no other"
        }
        (true, false) if wants_code => {
            "the profile has no machine code for it, so this is its source"
        }
        (true, _) => return None,
    };
    Some(words.into())
}

fn module_of<'a>(query: &Query<'a>, function: FunctionId) -> Option<&'a Module> {
    Some(&query.profile.modules[query.functions.get(function).module?])
}

fn source_rows(query: &Query, annotation: &Annotation, files: &mut dyn Files) -> Vec<Row> {
    let mut by_file = BTreeMap::<Option<&str>, BTreeMap<u32, Share>>::new();
    for site in &annotation.sites {
        let file = site.line.file.filter(|_| site.line.number > 0);
        let lines = by_file.entry(file.map(|it| &*query.profile.strings[it])).or_default();
        *lines.entry(site.line.number * u32::from(file.is_some())).or_default() += site.share;
    }
    let own_file = query.functions.file(query.profile, annotation.function);
    let name = short_name(query.functions.name(annotation.function));
    let mut by_file = Vec::from_iter(by_file);
    by_file.sort_rows_by_key(|(file, _)| (file.is_none(), *file != own_file));
    let mut rows = Vec::new();
    for (path, shares) in by_file {
        let text = path.and_then(|it| files.source(module_of(query, annotation.function), it));
        let sampled = || shares.keys().map(|&it| it as usize);
        let mut numbers = Vec::from_iter(sampled());
        if let Some(text) = &text {
            let last = numbers[numbers.len() - 1];
            if path == own_file && last <= text.len() {
                numbers.extend(extent(text, &name, numbers[0]..=last));
            } else {
                let around =
                    sampled().flat_map(|it| it.saturating_sub(CONTEXT).max(1)..=it + CONTEXT);
                numbers.extend(around.filter(|&it| it <= text.len()));
            }
            numbers.sort_unstable();
            numbers.dedup();
        }
        let file = path.map(Arc::from);
        rows.extend(numbers.into_iter().map(|number| Row {
            file: file.clone(),
            line: number as u32,
            text: text.as_ref().and_then(|it| it.get(number - 1).cloned()),
            share: shares.get(&(number as u32)).copied().unwrap_or_default(),
            ..Row::default()
        }));
    }
    rows
}

fn instruction_rows(query: &Query, annotation: &Annotation, files: &mut dyn Files) -> Vec<Row> {
    let mut shares = BTreeMap::<FileOffset, Share>::new();
    for site in &annotation.sites {
        if let Frame::Native { offset, .. } = query.profile.frames[site.frame] {
            *shares.entry(offset).or_default() += site.share;
        }
    }
    let module = module_of(query, annotation.function).filter(|_| !shares.is_empty());
    let Some(module) = module else { return Vec::new() };
    let (name, offsets) =
        (query.functions.name(annotation.function), Vec::from_iter(shares.keys().copied()));
    let (mut rows, mut last_place) = (Vec::new(), None);
    for Instruction { address, offsets, text, target, place } in
        files.instructions(module, name, &offsets)
    {
        let (file, line) = place.clone().map_or((None, 0), |it| (Some(Arc::from(it.0)), it.1));
        if let Some(path) = file.as_deref().filter(|_| place != last_place) {
            let text =
                files.source(Some(module), path).and_then(|it| it.get(line as usize - 1).cloned());
            rows.push(Row { file: file.clone(), line, text, ..Row::default() });
            last_place = place;
        }
        let mut share = Share::default();
        shares.extract_if(offsets, |_, _| true).for_each(|(_, it)| share += it);
        let (text, address) = (Some(text), Some(address));
        rows.push(Row { file, line, text, share, address, target, margin: String::new() });
    }
    if !rows.is_empty() {
        // No cost may go missing, even where the decoder lost its way.
        rows.extend(shares.into_iter().map(|(offset, share)| Row {
            text: Some("(not decoded)".into()),
            address: Some(offset.0.wrapping_add(module.address_shift.unwrap_or(0))),
            share,
            ..Row::default()
        }));
    }
    let row_at =
        BTreeMap::from_iter(rows.iter().zip(0..).filter_map(|(it, at)| Some((it.address?, at))));
    let jumps = rows.iter().zip(0..).filter_map(|(it, at)| Some((at, *row_at.get(&it.target?)?)));
    let margins = jumps::margins(rows.len(), jumps.collect());
    rows.iter_mut().zip(margins).for_each(|(row, margin)| row.margin = margin);
    rows
}
