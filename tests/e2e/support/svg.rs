/// Each frame of a flame graph: its name, samples and colour.
pub fn svg_frames(svg: &str) -> Vec<(String, u64, String)> {
    let options = roxmltree::ParsingOptions { allow_dtd: true, ..Default::default() };
    let document = roxmltree::Document::parse_with_options(svg, options).unwrap();
    let titles = document.descendants().filter(|node| node.has_tag_name("title"));
    let frame = |title: roxmltree::Node| {
        let (name, rest) = title.text().unwrap().rsplit_once(" (").unwrap();
        let samples = rest.split(' ').next().unwrap().replace(',', "").parse().unwrap();
        (
            name.into(),
            samples,
            title.next_sibling_element().unwrap().attribute("fill").unwrap().into(),
        )
    };
    titles.map(frame).collect()
}
