//! Puts a page's content into the cells of the screen.

use ratatui_core::buffer::Buffer;
use ratatui_core::layout::Rect;
use ratatui_core::style::{Color, Style};
use ratatui_core::text::Span;

use super::content::{Body, Content};
use super::flame::{Flame, Frame};
use super::navigation::{KEYS, Navigation};
use super::table::{Table, matches};
use crate::model::CodeKind;
use crate::query::FunctionKind;
use crate::text::printable;

const BOLD: Style = Style::new().bold();
const REVERSED: Style = Style::new().reversed();
const MATCHED: Style = Style::new().fg(Color::Black).bg(Color::LightMagenta).bold();
const MOST_NOTES: usize = 3;

/// Takes rows off the top of an area.
fn take_top(area: &mut Rect, rows: u16) -> Rect {
    let top = Rect { height: rows.min(area.height), ..*area };
    (area.y, area.height) = (area.y + top.height, area.height - top.height);
    top
}

fn take_bottom_row(area: &mut Rect) -> Rect {
    let height = area.height.min(1);
    area.height -= height;
    Rect { y: area.bottom(), height, ..*area }
}

/// Fills a row. Every text goes through here, so none from a profiled program drives the terminal.
fn put(buffer: &mut Buffer, row: Rect, text: &str, style: Style) {
    if row.is_empty() {
        return;
    }
    let (text, width) = (printable(text), usize::from(row.width));
    let is_cut = Span::raw(&*text).width() > width;
    buffer.set_style(row, style);
    let (end, _) = buffer.set_stringn(row.x, row.y, text, width - usize::from(is_cut), style);
    if is_cut {
        buffer.set_string(end, row.y, "…", style);
    }
}

/// `state` is a word such as `paused`, or nothing.
pub fn all(
    buffer: &mut Buffer,
    content: &mut Content,
    navigation: &Navigation,
    state: &str,
    message: &str,
) {
    let mut area = buffer.area;
    let state = if state.is_empty() { String::new() } else { format!(" [{state}]") };
    let back = if navigation.can_go_back() { " (Esc: back)" } else { " (?: keys)" };
    put(
        buffer,
        take_top(&mut area, 1),
        &format!("rprof top{state}: {}{back}", content.title),
        BOLD,
    );
    put(buffer, take_bottom_row(&mut area), KEYS, REVERSED);
    put(buffer, take_top(&mut area, 1), &content.totals, Style::new());
    if navigation.is_typing || !navigation.search.is_empty() {
        let ending = if navigation.is_typing { "_" } else { "  (Esc: clear)" };
        put(buffer, take_bottom_row(&mut area), &format!("/{}{ending}", navigation.search), BOLD);
    }
    if !message.is_empty() {
        put(buffer, take_bottom_row(&mut area), message, BOLD);
    }
    for note in content.notes.iter().rev().take(MOST_NOTES) {
        put(buffer, take_bottom_row(&mut area), note, Style::new().dim());
    }
    take_top(&mut area, 1);
    match &mut content.body {
        Body::Notice(text) => text
            .lines()
            .zip(area.rows())
            .for_each(|(line, row)| put(buffer, row, line, Style::new())),
        Body::Table(it) => table(buffer, area, it, true),
        Body::Flame(it) => flame(buffer, area, it, &navigation.search),
        Body::Overview { processes, functions, is_on_processes } => {
            let rows = (processes.rows.len() as u16 + 1).min(area.height / 3);
            table(buffer, take_top(&mut area, rows), processes, *is_on_processes);
            take_top(&mut area, 1);
            table(buffer, area, functions, !*is_on_processes);
        }
    }
}

/// Scrolls no more than it takes to bring `selected` into view.
fn scroll_to(scroll: &mut usize, selected: usize, height: u16) {
    *scroll = (*scroll).max((selected + 1).saturating_sub(height.into())).min(selected);
}

fn table(buffer: &mut Buffer, mut area: Rect, table: &mut Table, has_focus: bool) {
    let heading = if table.rows.is_empty() { "Nothing in these seconds" } else { &table.heading };
    put(buffer, take_top(&mut area, 1), heading, BOLD);
    scroll_to(&mut table.scroll, table.selected, area.height);
    for ((at, row), cells) in table.rows.iter().enumerate().skip(table.scroll).zip(area.rows()) {
        let style = if row.is_marked { MATCHED } else { Style::new() };
        put(
            buffer,
            cells,
            &row.text,
            if has_focus && at == table.selected { style.reversed() } else { style },
        );
    }
}

fn flame(buffer: &mut Buffer, mut area: Rect, flame: &mut Flame, search: &str) {
    let Some(selected) = flame.frames.get(flame.selected) else {
        return put(buffer, take_top(&mut area, 1), "Nothing in these seconds", BOLD);
    };
    put(
        buffer,
        take_top(&mut area, 1),
        &format!("{:.1}%  {}", selected.percent, selected.label),
        BOLD,
    );
    // Some of what it calls stays in view too.
    scroll_to(&mut flame.scroll, selected.level, area.height - area.height / 3);
    for (at, frame) in flame.frames.iter().enumerate() {
        let row = frame.level.checked_sub(flame.scroll).and_then(|it| area.rows().nth(it));
        let Some(row) = row else { continue };
        let cells = Rect { x: frame.columns.start, width: frame.columns.len() as u16, ..row };
        let style = match frame {
            _ if at == flame.selected => REVERSED.bold(),
            Frame { label, .. } if !search.is_empty() && matches(label, search) => MATCHED,
            Frame { kind, .. } => Style::new().fg(Color::Black).bg(colour(*kind)),
        };
        // The bar tells neighbours apart, with or without colours.
        let name = if cells.width > 2 { &frame.short_label } else { "" };
        put(buffer, cells.intersection(area), &format!("|{name}"), style);
    }
}

fn colour(kind: FunctionKind) -> Color {
    match kind {
        FunctionKind::Code(CodeKind::Native | CodeKind::Inlined) => Color::Yellow,
        FunctionKind::Code(CodeKind::Jit) => Color::Green,
        FunctionKind::Code(CodeKind::Kernel) => Color::Cyan,
        _ => Color::Gray,
    }
}
