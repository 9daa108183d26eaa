//! What is kept while a package is read: remarks, and the counts that its limits are about.

use std::collections::BTreeSet;
use std::fmt::Display;

use super::binding::{self, COMMAND, DEFAULTS, REFUSED, Setting};
use super::element::Element;
use super::past_limit;
use super::scope::Scope;
use super::shell::Code;
use crate::{Lowered, Result, suggest};

const DEFAULT_MAX_ROUNDS: u32 = 100;
/// A subflow's activities, transitions and code count once for each call.
const MAX_ACTIVITIES: usize = 1_000;
const MAX_TRANSITIONS: usize = 4_000;
const MAX_CODE_BYTES: usize = 16 << 20;

/// How the extended attributes begin in which editors keep their drawings and notes.
#[rustfmt::skip]
const PRESENTATION: [&str; 10] = [
    "JaWE", "EDITING_TOOL", "XOffset", "YOffset", "ParticipantID", "ParticipantVisualOrder",
    "RoutingType", "BreakPoint", "Comment", "MadeBy",
];

/// The elements that describe or draw, and bear on no run.
#[rustfmt::skip]
const DESCRIPTIVE: [&str; 22] = [
    "Description", "Documentation", "Icon", "Object", "NodeGraphicsInfos", "ConnectorGraphicsInfos",
    "Performer", "Performers", "Participants", "SimulationInformation", "ExtendedAttributes",
    "PackageHeader", "ProcessHeader", "RedefinableHeader", "ConformanceClass", "Pools", "Pages",
    "Artifacts", "Associations", "DataObjects", "TypeDeclarations", "ExternalPackages",
];

pub(super) struct Reader<'a> {
    pub(super) package: Element<'a>,
    /// The package's own settings.
    pub(super) settings: Vec<Setting>,
    pub(super) lowered: Lowered,
    /// The processes and activity sets that are being read, from the outermost.
    pub(super) callers: Vec<Element<'a>>,
    /// How many activities do something, or would if they could run.
    pub(super) tasks: usize,
    activities: usize,
    transitions: usize,
    code_bytes: usize,
    prefixes: usize,
    /// The names that a warning has been given about.
    ignored: BTreeSet<&'a str>,
}

impl<'a> Reader<'a> {
    pub(super) fn new(package: Element<'a>) -> Result<Self> {
        let mut reader = Self {
            package,
            settings: Vec::new(),
            lowered: Lowered::default(),
            callers: Vec::new(),
            tasks: 0,
            activities: 0,
            transitions: 0,
            code_bytes: 0,
            prefixes: 0,
            ignored: BTreeSet::new(),
        };
        reader.settings = reader.settings(package, &[&DEFAULTS, &["max_rounds", "process"]])?;
        let read = ["Script", "Applications", "DataFields", "WorkflowProcesses"];
        reader.warn_of_others(package, &read);
        Ok(reader)
    }

    /// An element's extended attributes with these keys. Others of ours are out of place.
    pub(super) fn settings(
        &mut self,
        element: Element<'a>,
        keys: &[&[&'static str]],
    ) -> Result<Vec<Setting>> {
        let ours = [&COMMAND[..], &DEFAULTS, &["max_rounds", "process"]].concat();
        let mut settings: Vec<Setting> = Vec::new();
        for attribute in element.all("ExtendedAttributes/ExtendedAttribute") {
            let name = attribute.get("Name").unwrap_or_default();
            if let Some(key) = keys.iter().copied().flatten().find(|&&key| key == name) {
                let setting = Setting::new(key, attribute);
                if setting.is_program() && settings.iter().any(Setting::is_program) {
                    return Err(setting.error("there is a `command` or a `script` already"));
                }
                self.spend(element, setting.value.len())?;
                settings.push(setting);
            } else if ours.contains(&name) || REFUSED.contains(&name) {
                return Err(
                    attribute.error(format!("`{name}` has no place on this <{}>", element.tag()))
                );
            } else if !PRESENTATION.iter().any(|it| name.starts_with(it))
                && self.ignored.insert(name)
            {
                let meant = suggest(name, ours.iter().copied());
                let meant = meant.map(|it| format!("; did you mean `{it}`?")).unwrap_or_default();
                self.warn(attribute, format!("the extended attribute `{name}` is ignored{meant}"));
            }
        }
        Ok(settings)
    }

    /// Warns of what an element holds besides `read`, once for each tag.
    pub(super) fn warn_of_others(&mut self, element: Element<'a>, read: &[&str]) {
        for child in element.elements() {
            let tag = child.tag();
            let is_known = child.is_standard() && read.contains(&tag);
            let is_empty = child.0.attributes().len() + child.elements().count() == 0
                && child.text().is_empty();
            if is_known || is_empty || DESCRIPTIVE.contains(&tag) || !self.ignored.insert(tag) {
                continue;
            }
            if let Some(meant) = suggest(tag, read.iter().copied()).filter(|_| child.is_standard())
            {
                let message = format!("<{tag}> is not XPDL; did you mean <{meant}>?");
                self.lowered.unsupported.push(child.error(message));
            } else {
                self.warn(child, format!("<{tag}> is ignored"));
            }
        }
    }

    pub(super) fn warn(&mut self, element: Element, message: impl Display) {
        self.lowered.warnings.push(element.error(message));
    }

    /// Notes what keeps the job from being submitted, and returns the code that stands in for it.
    pub(super) fn refuse(&mut self, element: Element, why: impl Display) -> Code {
        let message = match (element.get("From"), element.get("To")) {
            (Some(from), Some(to)) => {
                format!("the transition from `{from}` to `{to}` cannot run: {why}")
            }
            _ => format!("`{}` cannot run: {why}", element.title()),
        };
        self.lowered.unsupported.push(element.error(&message));
        Code::fail(&message).labelled(format!("cannot run: {why}"))
    }

    /// A beginning for the names of files that no other scope has.
    pub(super) fn prefix(&mut self) -> String {
        self.prefixes += 1;
        format!("scope{}", self.prefixes)
    }

    pub(super) fn count(
        &mut self,
        at: Element,
        activities: usize,
        transitions: usize,
    ) -> Result<()> {
        self.activities += activities;
        self.transitions += transitions;
        if self.activities > MAX_ACTIVITIES {
            return Err(past_limit(at.offset(), MAX_ACTIVITIES, "activities, with its subflows"));
        } else if self.transitions > MAX_TRANSITIONS {
            return Err(past_limit(at.offset(), MAX_TRANSITIONS, "transitions, with its subflows"));
        }
        Ok(())
    }

    pub(super) fn spend(&mut self, at: Element, bytes: usize) -> Result<()> {
        self.code_bytes += bytes;
        if self.code_bytes > MAX_CODE_BYTES {
            let unit = "MiB of commands and expressions";
            return Err(past_limit(at.offset(), MAX_CODE_BYTES >> 20, unit));
        }
        Ok(())
    }

    /// Counts a bound command, with the settings that it inherits.
    pub(super) fn spend_on(&mut self, at: Element, code: &Code) -> Result<()> {
        let settings = code.settings.iter().map(|it| it.value.len() + size_of::<Setting>());
        self.spend(at, code.text.len() + settings.sum::<usize>())
    }
}

pub(super) fn max_rounds(scope: &Scope) -> Result<u32> {
    let setting = binding::last(&scope.settings, "max_rounds");
    setting.map_or(Ok(DEFAULT_MAX_ROUNDS), |it| it.parse().map(std::num::NonZero::get))
}
