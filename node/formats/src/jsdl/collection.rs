//! JSAGA's `<JobCollection>`: several jobs in one file, each run once for every index.

use smartgrid_proto::Axis;

use super::element::Element;
use crate::{Builder, Result};

pub(super) const NAMESPACE: &str = "http://www.in2p3.fr/jsdl-extension";

/// The jobs of a file. A file without the wrapper is a collection of one.
pub(super) struct Collection<'a> {
    pub(super) name: Option<Element<'a>>,
    pub(super) index: Option<Index<'a>>,
    /// The elements that should be `<JobDefinition>`s.
    pub(super) jobs: Vec<Element<'a>>,
}

/// The numbers that take the place of [`Index::MARK`].
pub(super) struct Index<'a> {
    pub(super) element: Element<'a>,
    pub(super) values: Axis,
}

impl<'a> Collection<'a> {
    pub(super) fn read(root: Element<'a>, builder: &mut Builder) -> Result<Self> {
        if (root.name(), root.namespace()) != ("JobCollection", Some(NAMESPACE)) {
            return Ok(Self { name: None, index: None, jobs: vec![root] });
        }
        let parts = root.children(&["JobCollectionDescription", "Job"], builder)?;
        let definition =
            |job: Element<'a>| job.children(&["JobDefinition"], builder)?.required("JobDefinition");
        let jobs: Vec<_> = parts.all("Job").map(definition).collect::<Result<_, _>>()?;
        if jobs.is_empty() {
            return Err(root.error("the collection has nothing to run: it has no <Job>"));
        }
        let (mut name, mut parametric) = (None, None);
        if let Some(description) = parts.one("JobCollectionDescription")? {
            let parts =
                description.children(&["JobCollectionIdentification", "Parametric"], builder)?;
            if let Some(section) = parts.one("JobCollectionIdentification")? {
                let known = ["JobCollectionName", "Description"];
                name = section.children(&known, builder)?.filled("JobCollectionName")?;
            }
            parametric = parts.one("Parametric")?;
        }
        Ok(Self { name, index: Some(Index::read(parametric.unwrap_or(root))?), jobs })
    }
}

impl<'a> Index<'a> {
    pub(super) const MARK: &'static str = "@{INDEX}";

    /// Each attribute is 1 unless it is given.
    fn read(element: Element<'a>) -> Result<Self> {
        let whole = |name| {
            let text = element.attribute(name).unwrap_or("1");
            let error = |_| element.error(format!("`{name}` takes a whole number, not {text:?}"));
            text.parse::<i64>().map_err(error)
        };
        let (first, step) = (whole("start")?, whole("step")?);
        let count = whole("count")?.try_into().unwrap_or(0);
        let values = Axis::Numbers { name: "INDEX".into(), first, step, count, decimals: 0 };
        Ok(Self { element, values })
    }
}
