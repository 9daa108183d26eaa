//! Where a job may run, and where it would rather.

use std::collections::BTreeSet;

use smartgrid_classad::{Evaluator, Expr, Value as Literal, is_function, is_pattern};
use smartgrid_proto::{Expression, Size, glue};

use super::document::{Scope, path};
use super::value::Value;
use crate::{Builder, Result, suggest};

/// The most warnings about one expression.
const MAX_WARNINGS: usize = 5;

const GANGMATCHING: [&str; 3] = ["anyMatch", "whichMatch", "allMatch"];

/// The attributes that are short for a requirement on each of their values, which stands for `@`.
/// One of those must hold, or all.
const SHORTHANDS: [(&str, &str, &str); 8] = [
    ("SubmitTo", "other.GlueCEUniqueID == @", " || "),
    ("GridCE", "other.GlueCEInfoHostName == @", " || "),
    ("GridRequiredCEs", "other.GlueCEInfoHostName == @", " || "),
    ("BannedSites", "other.GlueSiteName != @", " && "),
    ("BannedSite", "other.GlueSiteName != @", " && "),
    ("Platform", "other.Platform == @", " || "),
    ("Tags", "Member(@, other.GlueHostApplicationSoftwareRunTimeEnvironment)", " && "),
    ("Tag", "Member(@, other.GlueHostApplicationSoftwareRunTimeEnvironment)", " && "),
];

pub(super) fn lower(job: Scope, builder: &mut Builder) -> Result<()> {
    let mut all = Vec::new();
    for value in ["Requirements", "CERequirements"].into_iter().filter_map(|it| job.find(it)) {
        all.extend(stated(value)?.map(|expr| (value, expr)));
    }
    for (name, form, joint) in SHORTHANDS {
        let mut words = words(job, name)?;
        if let Some(tags) = job.find(name).filter(|_| name.starts_with("Tag")) {
            words.retain(|word| !is_resource_tag(tags, word, builder));
        }
        let each = words.iter().map(|word| form.replace('@', &Literal::from(&**word).to_string()));
        if let Some(value) = job.find(name).filter(|_| !words.is_empty()) {
            let parsed = Vec::from_iter(each).join(joint).parse();
            all.push((value, parsed.map_err(|error| value.error(error))?));
        }
    }
    builder.action.needs.sites = words(job, "Site")?;

    all.retain(|(value, expr)| can_be_evaluated(*value, expr, builder));
    let first = all.first().map(|&(value, _)| value);
    if let Some((value, expr)) = first.zip(all.into_iter().map(|(_, it)| it).reduce(Expr::and)) {
        builder.action.needs.network = asks_for_network(&expr);
        builder.action.needs.requirements = Some(finished(value, &expr)?);
    }
    if let Some(value) = job.find("Rank")
        && let Some(expr) = stated(value)?.filter(|expr| can_be_evaluated(value, expr, builder))
    {
        builder.action.needs.rank = Some(finished(value, &expr)?);
    }
    Ok(())
}

/// An attribute's expression. CREAM writes one inside a string, and DIRAC `""` for none.
fn stated(value: Value) -> Result<Option<Expr>> {
    match value.expression()? {
        Expr::Literal(Literal::Text(text)) if text.trim().is_empty() => Ok(None),
        Expr::Literal(Literal::Text(text)) => text.parse().map(Some).map_err(|it| value.error(it)),
        expr => Ok(Some(expr)),
    }
}

fn finished(value: Value, expr: &Expr) -> Result<Expression> {
    Expression::parse(&expr.to_string()).map_err(|error| value.error(error))
}

/// The words of one of DIRAC's lists, which may also be one string with commas. `ANY` is none.
fn words(job: Scope, name: &str) -> Result<BTreeSet<String>> {
    let mut words = BTreeSet::new();
    for item in job.list(name)? {
        let text = item.text()?;
        let named = text.split(',').map(str::trim);
        words.extend(
            named.filter(|it| !it.is_empty() && !it.eq_ignore_ascii_case("any")).map(String::from),
        );
    }
    Ok(words)
}

/// Takes up those of DIRAC's tags that ask for cores, memory or a GPU. Case does not count.
fn is_resource_tag(tags: Value, tag: &str, builder: &mut Builder) -> bool {
    let (needs, tag) = (&mut builder.action.needs, tag.to_ascii_lowercase());
    let (count, word) = tag.split_at(tag.find(|c: char| !c.is_ascii_digit()).unwrap_or(0));
    match (count.parse::<u32>().ok(), word) {
        (Some(count), "processors") => needs.cores = needs.cores.max(count),
        (Some(count), "gb") => needs.memory = needs.memory.max(Size(u64::from(count) << 30)),
        _ if tag == "multiprocessor" => needs.cores = needs.cores.max(2),
        _ if tag == "gpu" => needs.gpus = needs.gpus.max(1),
        _ if tag == "wholenode" => builder.unsupported.push(
            tags.error("the tag WholeNode is not supported")
                .hint("ask for the cores with NumberOfProcessors"),
        ),
        _ => return false,
    }
    true
}

/// Reports what no site could evaluate, and warns of what none is known to publish.
fn can_be_evaluated(value: Value, expr: &Expr, builder: &mut Builder) -> bool {
    if let Some(why) = expr.descendants().find_map(unsupported_call) {
        builder.unsupported.push(value.error(format!("{} uses {why}", value.name)));
        return false;
    }
    let unknown = BTreeSet::from_iter(expr.target_attributes()).into_iter();
    let unknown = unknown.filter(|name| !glue::names().any(|it| it.eq_ignore_ascii_case(name)));
    let unknown = unknown.map(|name| {
        value.error(format!("no site is known to publish {name}")).hint(hint_for_unknown(name))
    });
    let unset = expr.descendants().filter_map(path).filter_map(|path| match &path[..] {
        [scope, name] if ["self", "my", "root"].contains(&scope.as_str()) => {
            Some(value.error(format!("{scope}.{name} is undefined in this job")))
        }
        _ => None,
    });
    builder.warnings.extend(unknown.chain(unset).take(MAX_WARNINGS));
    true
}

/// GLUE's names share long prefixes, so only a very near one is worth suggesting.
fn hint_for_unknown(name: &str) -> String {
    let is_near = |it: &&str| strsim::levenshtein(&it.to_lowercase(), &name.to_lowercase()) <= 2;
    match suggest(name, glue::names()).filter(is_near) {
        Some(meant) => format!("did you mean `{meant}`?"),
        None => "it is undefined, except at a site with a label of that name".to_owned(),
    }
}

fn unsupported_call(expr: &Expr) -> Option<String> {
    let Expr::Call(name, arguments) = expr else { return None };
    match arguments.first() {
        _ if GANGMATCHING.iter().any(|it| it.eq_ignore_ascii_case(name)) => {
            Some(format!("gangmatching ({name}), but sites have no storage elements to match"))
        }
        _ if !is_function(name) => Some(format!("the unknown function {name}")),
        Some(Expr::Literal(Literal::Text(pattern)))
            if name.to_ascii_lowercase().starts_with("regexp") && !is_pattern(pattern) =>
        {
            Some(format!("the pattern {pattern}, which is faulty, too large, or looks around"))
        }
        _ => None,
    }
}

/// Whether a conjunct holds of a site with outbound connectivity, and for that reason alone.
fn asks_for_network(requirements: &Expr) -> bool {
    let holds = |conjunct: &Expr, has_network: bool| {
        let site = |name: &str| match name.eq_ignore_ascii_case(glue::OUTBOUND_IP) {
            true => Literal::Bool(has_network),
            false => Literal::Undefined,
        };
        Evaluator::new(&site).evaluate(conjunct).truth() == Some(true)
    };
    let is_about_it = |it: &&Expr| {
        it.target_attributes().any(|name| name.eq_ignore_ascii_case(glue::OUTBOUND_IP))
    };
    requirements.conjuncts().filter(is_about_it).any(|it| holds(it, true) && !holds(it, false))
}
