//! Warnings and errors for the attributes that nothing has read, so that none is dropped in silence.

use std::collections::BTreeMap;

use super::document::Document;
use super::syntax::{Ad, Attribute, ItemKind};
use crate::{Lowered, ReadError, suggest};

#[derive(Clone, Copy)]
enum Treatment {
    /// It is read where it belongs, so here it is out of place.
    Misplaced,
    /// Likewise, and the job would run wrongly without it.
    Essential,
    /// It asks for nothing, or for what happens anyway.
    Redundant,
    /// The job means the same without it.
    Hint,
    /// The job would not. This says what to do instead.
    Unsupported(&'static str),
}

const KNOWN: [(Treatment, &str); 9] = [
    (
        Treatment::Misplaced,
        "Executable Arguments StdInput StdOutput StdError Environment ExecutionEnvironment \
        Prologue PrologueArguments Epilogue EpilogueArguments RetryCount DefaultNodeRetryCount \
        NodeRetryCount InputSandbox InputSandboxBaseURI OutputSandbox OutputSandboxDestURI \
                OutputSandboxBaseDestURI Requirements Rank JobType Parameters ParameterStart ParameterStep \
        ParameterFactor Priority",
    ),
    (
        Treatment::Essential,
        "CERequirements Site BannedSites BannedSite GridCE GridRequiredCEs SubmitTo Platform Tags \
        Tag CPUNumber NodeNumber \
        NumberOfProcessors MinNumberOfProcessors SMPGranularity HostNumber WholeNodes GPUNumber \
        Dependencies",
    ),
    (
        Treatment::Redundant,
        "Type Nodes NodeName Node_Type File Description JobName ShallowRetryCount \
        DefaultNodeShallowRetryCount SignificantAttributes AllowZippedISB ZippedISB",
    ),
    (
        Treatment::Hint,
        "VirtualOrganisation MyProxyServer HLRLocation LBAddress JobProvenance ExpiryTime UserTags \
        PerusalFileEnable PerusalTimeInterval PerusalFilesDestURI FuzzyRank ShortDeadlineJob \
        NodesCollocation Max_Running_Nodes Max_Nodes_Running MaxOutputSandboxSize MWVersion \
        DataAccessProtocol DataCatalog StorageIndex OutputSE OutputPath BatchSystem QueueName \
        CPUTime MaxCPUTime MaxNumberOfProcessors JobGroup LogLevel Owner OwnerDN OwnerGroup \
        OwnerName DIRACSetup InputDataModule InputDataPolicy",
    ),
    (
        Treatment::Unsupported("there is no file catalogue; send the files in InputSandbox"),
        "InputData DataRequirements",
    ),
    (
        Treatment::Unsupported("there are no storage elements; list the files in OutputSandbox"),
        "OutputData",
    ),
    (Treatment::Unsupported("ask for the memory with a tag: Tags = {\"4GB\"}"), "MinRAM MaxRAM"),
    (Treatment::Unsupported("use the node's Prologue and Epilogue"), "Pre Post"),
    (
        Treatment::Unsupported("ask for a site's label in Requirements"),
        "GPUModel SoftwarePackages SystemConfig",
    ),
];

fn known() -> impl Iterator<Item = (Treatment, &'static str)> {
    KNOWN.into_iter().flat_map(|(how, names)| names.split(' ').map(move |name| (how, name)))
}

pub(super) fn report_unread(document: &Document, lowered: &mut Lowered) {
    // Many nodes may share one file.
    let of_nodes = document.nodes.iter().flat_map(|node| [&*node.entry, &*node.job]);
    let ads: BTreeMap<usize, &Ad> =
        of_nodes.chain([document.root]).map(|it| (it.offset, it)).collect();
    for ad in ads.into_values() {
        let is_parametric = ad.get("Parameters").is_some()
            || ad.get("Nodes").is_some()
            || ad.get("Description").is_some();
        for Attribute { offset, name, .. } in &ad.replaced {
            lowered
                .warnings
                .push(ReadError::new(*offset, format!("a later {name} replaces this one")));
        }
        for attribute in ad.attributes.values() {
            if !is_parametric && attribute.item.any(&|text| text.contains("_PARAM_")) {
                let message = "_PARAM_ stays as it is, since there are no Parameters";
                lowered.warnings.push(ReadError::new(attribute.offset, message));
            }
            let is_notes = matches!(attribute.item.kind, ItemKind::Record(_))
                && attribute.name.eq_ignore_ascii_case("Parameters");
            if is_notes || !attribute.item.is_blank() && !document.was_read(attribute) {
                report(attribute, lowered);
            }
        }
    }
}

fn report(Attribute { offset, name, .. }: &Attribute, lowered: &mut Lowered) {
    /// Looking for a likely name is slow, and no more than these are shown.
    const SUGGESTIONS: usize = 1000;
    let error = |what: &str| ReadError::new(*offset, format!("{name} {what}"));
    let warning = match known().find(|(_, it)| it.eq_ignore_ascii_case(name)).map(|(how, _)| how) {
        Some(Treatment::Redundant) => return,
        Some(Treatment::Unsupported(hint)) => {
            return lowered.unsupported.push(error("is not supported").hint(hint));
        }
        Some(Treatment::Essential) => {
            let hint = "Dependencies belong to a DAG, and a site or an amount to each node";
            return lowered.unsupported.push(error("has no effect here").hint(hint));
        }
        Some(Treatment::Misplaced) => error("has no effect here"),
        Some(Treatment::Hint) => error("is ignored"),
        None => {
            let is_shown = lowered.warnings.len() + lowered.unsupported.len() < SUGGESTIONS;
            let meant = suggest(name, known().map(|(_, it)| it).filter(|_| is_shown));
            let ignored = error("is not an attribute of JDL, and is ignored");
            match known().find(|&(_, it)| Some(it) == meant) {
                Some((Treatment::Redundant | Treatment::Hint, meant)) => {
                    ignored.hint(format!("did you mean `{meant}`?"))
                }
                Some((_, meant)) => {
                    let typo =
                        error(&format!("is not an attribute of JDL; did you mean `{meant}`?"));
                    return lowered.unsupported.push(typo.hint("correct it, or take it out"));
                }
                None => ignored,
            }
        }
    };
    lowered.warnings.push(warning);
}
