//! An agreement between two sites, as a WS-Agreement (GFD.192) document with JSDL terms.

use smartgrid_proto::message::Agreement;
use smartgrid_proto::{Action, JobId, SiteId, SiteName, Span, Stamp};

use crate::jsdl;
use crate::xml::Tag;

const NAMESPACE: &str = "http://schemas.ggf.org/graap/2007/03/ws-agreement";

/// The one service that all terms are about: running a task.
const SERVICE: &str = "task";

/// The document of an agreement under which `site` runs tasks of `job` for `home`, in UTF-8 and
/// ending in a newline. It shows the program and arguments of `task` as they are given.
///
/// A character that XML cannot hold is spelled out, as in `\u{1b}`.
pub fn agreement_as_xml(
    job: JobId,
    agreement: &Agreement,
    site: &SiteName,
    home: &SiteName,
    task: Option<&Action>,
) -> String {
    let party =
        |role, name, id: SiteId| Tag::new(role, [Tag::text("sg:Site", name).with("id", id)]);
    let context = [
        party("wsag:AgreementInitiator", home, agreement.home),
        party("wsag:AgreementResponder", site, agreement.site),
        Tag::text("wsag:ServiceProvider", "AgreementResponder"),
        Tag::text("sg:Job", job),
    ];
    let terms = [
        Tag::new("wsag:ServiceDescriptionTerm", [jsdl::job_definition(&agreement.needs, task)])
            .with("wsag:Name", "Task")
            .with("wsag:ServiceName", SERVICE),
        guarantee("StartBy", "ServiceProvider", "sg:AtMost", Some(agreement.start_by)),
        guarantee("WallTime", "ServiceConsumer", "sg:AtMost", agreement.wall_time),
        guarantee("Retention", "ServiceProvider", "sg:AtLeast", Some(agreement.retention)),
    ];
    let parts = [
        Tag::text("wsag:Name", format!("{job} at {site}")),
        Tag::new("wsag:Context", context),
        Tag::new("wsag:Terms", [Tag::new("wsag:All", terms)]),
    ];
    let Stamp { boot, sequence } = agreement.id.0;
    let document = Tag::new("wsag:Agreement", parts)
        .with("xmlns:wsag", NAMESPACE)
        .with("xmlns:sg", jsdl::OWN_NAMESPACE)
        .with("wsag:AgreementId", format!("{}-{boot}-{sequence}", agreement.site));
    format!("<?xml version=\"1.0\" encoding=\"UTF-8\"?>\n{document}")
}

/// A term that binds one party to a limit, which is written as an XML Schema duration.
fn guarantee(name: &str, obligated: &str, bound: &'static str, limit: Option<Span>) -> Tag {
    let level = match limit {
        Some(span) => Tag::text(bound, format!("PT{}S", span.duration().as_secs_f64())),
        None => Tag::new("sg:Unlimited", []),
    };
    let target = [Tag::text("wsag:KPIName", name), Tag::new("wsag:CustomServiceLevel", [level])];
    let parts = [
        Tag::new("wsag:ServiceScope", []).with("wsag:ServiceName", SERVICE),
        Tag::new("wsag:ServiceLevelObjective", [Tag::new("wsag:KPITarget", target)]),
        Tag::new("wsag:BusinessValueList", []),
    ];
    Tag::new("wsag:GuaranteeTerm", parts).with("wsag:Name", name).with("wsag:Obligated", obligated)
}
