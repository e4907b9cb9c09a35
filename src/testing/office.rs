//! Small PDF and Word files, written from their parts.

use std::io::{Cursor, Write};

use itertools::Itertools;
use zip::ZipWriter;
use zip::write::SimpleFileOptions;

/// A line of text for a page's content, in the font `R` (regular) or `B` (bold).
pub(crate) fn line(font: char, size: u32, [x, y]: [u32; 2], text: &str) -> String {
    format!("BT /{font} {size} Tf {x} {y} Td ({text}) Tj ET\n")
}

/// An untagged PDF with these contents of pages, and an outline of titles with their page's index.
pub(crate) fn pdf(pages: &[String], outline: &[(&str, usize)]) -> String {
    let (page, entry) = (|index: usize| 6 + 2 * index, |index: usize| 6 + 2 * pages.len() + index);
    let kids = (0..pages.len()).map(|index| format!("{} 0 R", page(index))).join(" ");
    let ends = outline
        .len()
        .checked_sub(1)
        .map(|last| format!("/First {} 0 R /Last {} 0 R", entry(0), entry(last)));
    let font = |name| {
        format!("<< /Type /Font /Subtype /Type1 /BaseFont /{name} /Encoding /WinAnsiEncoding >>")
    };
    let mut objects = vec![
        "<< /Type /Catalog /Pages 2 0 R /Outlines 3 0 R >>".to_owned(),
        format!("<< /Type /Pages /Kids [{kids}] /Count {} >>", pages.len()),
        format!("<< /Type /Outlines {} >>", ends.unwrap_or_default()),
        font("Helvetica"),
        font("Helvetica-Bold"),
    ];
    for (index, content) in pages.iter().enumerate() {
        let shared = "/Type /Page /Parent 2 0 R /MediaBox [0 0 612 792] /Resources << /Font << /R 4 0 R /B 5 0 R >> >>";
        objects.push(format!("<< {shared} /Contents {} 0 R >>", page(index) + 1));
        objects.push(format!("<< /Length {} >>\nstream\n{content}\nendstream", content.len()));
    }
    for (index, &(title, target)) in outline.iter().enumerate() {
        let next = (index + 1 < outline.len()).then(|| format!("/Next {} 0 R", entry(index + 1)));
        let next = next.unwrap_or_default();
        objects.push(format!(
            "<< /Title ({title}) /Parent 3 0 R /Dest [{} 0 R /Fit] {next} >>",
            page(target)
        ));
    }
    let (mut file, mut table) = ("%PDF-1.4\n".to_owned(), "0000000000 65535 f \n".to_owned());
    for (number, object) in (1..).zip(&objects) {
        table += &format!("{:010} 00000 n \n", file.len());
        file += &format!("{number} 0 obj\n{object}\nendobj\n");
    }
    let (size, start) = (objects.len() + 1, file.len());
    file + &format!(
        "xref\n0 {size}\n{table}trailer\n<< /Size {size} /Root 1 0 R >>\nstartxref\n{start}\n%%EOF\n"
    )
}

/// Three pages with a running head and page numbers. A paragraph runs on across a column and a page.
pub(crate) fn manual_pages() -> Vec<String> {
    let text = |place, text| line('R', 10, place, text);
    let pages = [
        vec![
            line('B', 22, [72, 700], "Kettle manual"),
            line('B', 14, [72, 660], "1 Cleaning"),
            text([72, 640], "Unplug the kettle and let it cool before you start to"),
            text([72, 628], "clean it. Then fill it to the upper mark with white vin-"),
            text([72, 616], "egar and water in equal parts, and leave it for as long"),
            text([330, 640], "as it takes for the scale to come loose from the inner"),
            text([330, 628], "wall of the kettle, which in most homes is no more"),
        ],
        vec![
            text([72, 700], "than one hour. Rinse it well before you use it again."),
            line('B', 12, [72, 670], "1.1 Filter"),
            text([72, 650], "The filter needs care of its own, in these two steps:"),
            text([72, 630], "\\225 Lift it out."),
            text([72, 618], "\\225 Brush it."),
        ],
        vec![
            line('B', 14, [72, 700], "2 Warranty"),
            text([72, 680], "The warranty lasts 2 years from the day of purchase."),
        ],
    ];
    let furniture = |number: usize| {
        text([72, 760], "Brimwell Ltd") + &line('R', 10, [300, 40], &number.to_string())
    };
    (1..).zip(pages).map(|(number, lines)| lines.concat() + &furniture(number)).collect()
}

pub(crate) const STYLES: &str = r#"<w:style w:styleId="Titel"><w:name w:val="Title"/></w:style>
<w:style w:styleId="Kop1"><w:name w:val="heading 1"/><w:pPr><w:numPr><w:numId w:val="1"/></w:numPr></w:pPr></w:style>
<w:style w:styleId="Own"><w:basedOn w:val="Kop1"/><w:pPr><w:outlineLvl w:val="1"/><w:numPr><w:ilvl w:val="1"/></w:numPr></w:pPr></w:style>"#;

pub(crate) const NUMBERING: &str = r#"<w:abstractNum w:abstractNumId="1">
<w:lvl w:ilvl="0"><w:numFmt w:val="decimal"/><w:lvlText w:val="%1"/></w:lvl>
<w:lvl w:ilvl="1"><w:numFmt w:val="decimal"/><w:lvlText w:val="%1.%2"/></w:lvl></w:abstractNum>
<w:abstractNum w:abstractNumId="2">
<w:lvl w:ilvl="0"><w:start w:val="2"/><w:numFmt w:val="lowerLetter"/><w:lvlText w:val="%1)"/></w:lvl>
<w:lvl w:ilvl="1"><w:numFmt w:val="bullet"/><w:lvlText w:val="o"/></w:lvl></w:abstractNum>
<w:num w:numId="1"><w:abstractNumId w:val="1"/></w:num><w:num w:numId="2"><w:abstractNumId w:val="2"/></w:num>"#;

pub(crate) const BODY: &str = r#"<w:p><w:pPr><w:pStyle w:val="Titel"/></w:pPr><w:r><w:t>Kettle</w:t></w:r></w:p>
<w:p><w:pPr><w:pStyle w:val="Kop1"/></w:pPr><w:r><w:t>Care</w:t></w:r></w:p>
<w:p><w:r><w:t xml:space="preserve">Wait </w:t></w:r><w:del><w:r><w:delText>two</w:delText></w:r></w:del><w:ins><w:r><w:t>ten</w:t></w:r></w:ins>
<w:r><w:t xml:space="preserve"> minutes.</w:t><w:footnoteReference w:id="7"/></w:r></w:p>
<w:p><w:pPr><w:pStyle w:val="Own"/></w:pPr><w:r><w:t>Filter</w:t></w:r></w:p>
<w:p><w:pPr><w:numPr><w:ilvl w:val="0"/><w:numId w:val="2"/></w:numPr></w:pPr><w:r><w:t>Lift it.</w:t></w:r></w:p>
<w:p><w:pPr><w:numPr><w:ilvl w:val="1"/><w:numId w:val="2"/></w:numPr></w:pPr><w:r><w:t>Gently.</w:t></w:r></w:p>
<w:p><w:pPr><w:pStyle w:val="Kop1"/></w:pPr><w:r><w:t>Signals</w:t></w:r></w:p>
<w:tbl><w:tr><w:tc><w:tcPr><w:vMerge w:val="restart"/></w:tcPr><w:p><w:r><w:t>Light</w:t></w:r></w:p></w:tc><w:tc><w:p><w:r><w:t>red</w:t></w:r></w:p></w:tc></w:tr>
<w:tr><w:tc><w:tcPr><w:vMerge/></w:tcPr><w:p/></w:tc><w:tc><w:p><w:r><w:t>blue</w:t></w:r></w:p></w:tc></w:tr></w:tbl>"#;

/// A Word file with these contents of its parts, and one footnote, whose id is 7.
pub(crate) fn docx(body: &str, styles: &str, numbering: &str) -> Vec<u8> {
    let part = |root: &str, inner: &str| {
        format!(
            r#"<w:{root} xmlns:w="http://schemas.openxmlformats.org/wordprocessingml/2006/main">{inner}</w:{root}>"#
        )
    };
    let links = |all: &[(&str, &str)]| {
        let link = |(kind, target): &(&str, &str)| {
            format!(r#"<Relationship Type="relationships/{kind}" Target="{target}.xml"/>"#)
        };
        format!("<Relationships>{}</Relationships>", all.iter().map(link).join(""))
    };
    let note = r#"<w:footnote w:id="7"><w:p><w:r><w:t>In winter.</w:t></w:r></w:p></w:footnote>"#;
    let mut archive = ZipWriter::new(Cursor::new(Vec::new()));
    for (name, text) in [
        ("_rels/.rels", links(&[("officeDocument", "word/document")])),
        (
            "word/_rels/document.xml.rels",
            links(&["styles", "numbering", "footnotes"].map(|it| (it, it))),
        ),
        ("word/document.xml", part("document", &format!("<w:body>{body}</w:body>"))),
        ("word/styles.xml", part("styles", styles)),
        ("word/numbering.xml", part("numbering", numbering)),
        ("word/footnotes.xml", part("footnotes", note)),
    ] {
        archive.start_file(name, SimpleFileOptions::default()).unwrap();
        archive.write_all(text.as_bytes()).unwrap();
    }
    archive.finish().unwrap().into_inner()
}

pub(crate) const DOCLING: &str = r##"{"schema_name": "DoclingDocument",
"body": {"children": [{"$ref": "#/texts/0"}, {"$ref": "#/texts/1"}, {"$ref": "#/texts/2"}, {"$ref": "#/texts/3"}, {"$ref": "#/groups/0"}, {"$ref": "#/tables/0"}]},
"groups": [{"label": "list", "children": [{"$ref": "#/texts/4"}]}],
"texts": [
{"label": "page_header", "text": "Brimwell Ltd"},
{"label": "title", "text": "Kettle"},
{"label": "section_header", "level": 1, "text": "1 Care", "prov": [{"page_no": 1}]},
{"label": "section_header", "level": 1, "text": "1.1 Filter", "prov": [{"page_no": 2}]},
{"label": "list_item", "enumerated": true, "marker": "1.", "text": "Lift it.", "prov": [{"page_no": 2}]}],
"tables": [{"label": "table", "prov": [{"page_no": 3}], "data": {"table_cells": [
{"text": "Light", "start_row_offset_idx": 0, "start_col_offset_idx": 0, "row_span": 1, "col_span": 1},
{"text": "red", "start_row_offset_idx": 0, "start_col_offset_idx": 1, "row_span": 1, "col_span": 1}]}}]}
"##;

pub(crate) const TEI: &str = r#"<?xml version="1.0" encoding="UTF-8"?>
<TEI xmlns="http://www.tei-c.org/ns/1.0"><teiHeader>
<fileDesc><titleStmt><title>Kettles</title></titleStmt></fileDesc>
<profileDesc><abstract><div><p>We boil.</p></div></abstract></profileDesc></teiHeader>
<text><body><div><head n="1" coords="2,1,1,1,1">Methods</head></div>
<div><head n="1.1">Water</head><p><s coords="3,1,1,1,1">It is <ref>hard</ref>.</s><s>Very.</s></p></div>
<figure type="table"><head>Table 1</head><table><row><cell>pH</cell><cell cols="1">8</cell></row></table></figure>
</body></text></TEI>
"#;
