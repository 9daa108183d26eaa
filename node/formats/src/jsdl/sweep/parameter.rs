//! Where an assignment's values go: into the document, or into the files that it stages.

use std::ops::Range;

use smartgrid_proto::limits;

use super::SweepReader;
use super::field::{Field, Slot};
use super::xpath::{Match, Substring};
use crate::diagnostic::within;
use crate::jsdl::collection::Index;
use crate::jsdl::element::Element;
use crate::{Builder, Result};

const MAX_MATCH_BYTES: u64 = 4096;
const SUBSET: &str =
    "a match is a path such as //posix:Argument[2], or substring(PATH, START, LENGTH)";

/// A text that is replaced in one input file.
#[derive(Clone)]
pub(crate) struct Token<'a> {
    pub(in crate::jsdl) element: Element<'a>,
    /// The `<FileName>`.
    pub(in crate::jsdl) file: Element<'a>,
    pub(in crate::jsdl) system: Option<String>,
    pub(in crate::jsdl) text: &'a str,
    /// Its value where no sweep gives it one.
    pub(super) default: Option<&'a str>,
}

/// Reads a `<DocumentNode>`, or the drafts' `<Parameter>`, which holds its XPath directly.
pub(super) fn document_node<'a>(
    parameter: Element<'a>,
    reader: &mut SweepReader<'a, '_>,
) -> Result<Slot<'a>> {
    let SweepReader { definition, budget, builder, .. } = reader;
    let (origin, bindings) = if parameter.name() == "Parameter" {
        (parameter, Vec::new())
    } else {
        let parts = parameter.children(&["NamespaceBinding", "Match"], builder)?;
        (parts.required("Match")?, parts.all("NamespaceBinding").collect())
    };
    let namespace =
        |prefix: &str| match bindings.iter().find(|it| it.attribute("prefix") == Some(prefix)) {
            Some(binding) => binding.attribute("ns"),
            None => origin.node.lookup_namespace_uri(Some(prefix)),
        };
    let source = origin.text()?;
    within(origin.offset(), "bytes in one <Match>", source.len() as u64, MAX_MATCH_BYTES)?;
    let found = Match::parse(&source, &namespace)
        .map_err(|error| origin.error(format!("{origin} cannot be read: {error}")).hint(SUBSET))?;
    let fields = found.select(*definition, &mut |visited| budget.spend(origin, visited))?;
    let Some(&field) = fields.first() else {
        return Err(origin.error(format!("{origin} selects nothing in the job")));
    };
    if fields.len() > 1 {
        let message = format!("{origin} selects {} nodes; only the first is swept", fields.len());
        origin.warn(builder, message);
    }
    let target = field.element;
    let text = field.text().map_err(|_| {
        origin.error(format!("{origin} selects {target}, which holds elements rather than text"))
    })?;
    budget.spend(origin, text.len())?;
    let Some(substring) = found.substring else {
        return Ok(Slot { origin, field, bytes: 0..text.len() });
    };
    if field.attribute.is_none() && !target.own_text().starts_with(&text) {
        let message = format!("substring() counts from the end of the padding in {target}");
        origin.warn(builder, message);
    }
    let bytes = span(&text, substring).ok_or_else(|| {
        let length = text.chars().count();
        origin.error(format!("substring() selects nothing of the {length} characters in {target}"))
    })?;
    Ok(Slot { origin, field, bytes })
}

/// The bytes of the characters that XPath's `substring` gives, unless there are none.
fn span(text: &str, Substring { start, length }: Substring) -> Option<Range<usize>> {
    let byte = |position: usize| {
        text.char_indices().nth(position.saturating_sub(1)).map_or(text.len(), |(at, _)| at)
    };
    let end = length.map_or(text.len(), |length| byte(start.saturating_add(length)));
    Some(byte(start)..end).filter(|bytes| !bytes.is_empty())
}

/// Reads a `<FileSweep>`: each of its tokens, in each of its files.
pub(super) fn file_sweep<'a>(
    sweep: Element<'a>,
    reader: &mut SweepReader,
) -> Result<Vec<Token<'a>>> {
    let SweepReader { budget, builder, .. } = reader;
    let parts = sweep.children(&["TemplateFile", "FileToken"], builder)?;
    let count = parts.all("TemplateFile").count() as u64 * parts.all("FileToken").count() as u64;
    if count == 0 {
        return Err(sweep.error("<FileSweep> needs a <TemplateFile> and a <FileToken>"));
    }
    within(sweep.offset(), "texts to replace", count, limits::PARTS as u64)?;
    let mut tokens = Vec::new();
    for template in parts.all("TemplateFile") {
        let names = template.children(&["FileName", "FilesystemName"], builder)?;
        let file = names.required("FileName")?;
        let system = names.filled("FilesystemName")?.map(Element::text).transpose()?;
        for element in parts.all("FileToken") {
            budget.spend(element, size_of::<Token>() + template.node.range().len())?;
            let text = element.attribute("value").filter(|text| !text.is_empty());
            let text = text.ok_or_else(|| {
                element.error(r#"<FileToken> needs the text to replace, as in value="RATE""#)
            })?;
            let default = element.attribute("assignDefault");
            if default.is_some() {
                let message = "`assignDefault` is read as the value in sweeps that assign none";
                element.warn(builder, message);
            }
            tokens.push(Token { element, file, system: system.clone(), text, default });
        }
    }
    Ok(tokens)
}

/// Every place in a description where a collection's index is to go.
pub(super) fn marked<'a>(description: Element<'a>, builder: &mut Builder) -> Vec<Slot<'a>> {
    let fields = description.descendants().flat_map(|element| {
        let attributes = element.node.attributes().map(Some);
        attributes.chain([None]).map(move |attribute| Field { element, attribute })
    });
    let mut slots = Vec::new();
    for (field, text) in fields.filter_map(|field| Some((field, field.text().ok()?))) {
        let origin = field.element;
        let slot = |(at, mark): (usize, &str)| Slot { origin, field, bytes: at..at + mark.len() };
        slots.extend(text.match_indices(Index::MARK).map(slot));
        if text.replace(Index::MARK, "").contains("@{") {
            let message =
                format!("only {} is filled in; other variables stay as text", Index::MARK);
            origin.warn(builder, message);
        }
    }
    slots
}
