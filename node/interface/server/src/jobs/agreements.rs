//! The route that gives a job's agreements, as WS-Agreement documents.

use axum::Json;
use smartgrid_api::{AgreementView, MAX_PAGE};
use smartgrid_formats::agreement_as_xml;
use smartgrid_proto::{Action, Needs, Plan, Point, Right, Step};

use crate::Result;
use crate::http::{NodeState, RequestedJob};

pub(crate) async fn agreements(
    node: NodeState,
    requested: RequestedJob,
) -> Result<Json<Vec<AgreementView>>> {
    requested.require(Right::Read)?;
    let (job, sites) = (requested.id(), node.scheduler.sites().await?);
    let plan = node.scheduler.plan(job).await?;
    let (mut agreements, mut next) = (Vec::new(), Some(0));
    while let Some(from) = next.filter(|_| agreements.len() < MAX_PAGE) {
        let page;
        (page, next) = node.scheduler.agreements(job, from).await?;
        agreements.extend(page);
    }
    let views = agreements.into_iter().take(MAX_PAGE).map(|(agreement, site)| {
        let task = common_action(&plan, &agreement.needs);
        // A replicated job may have had another home then.
        let home = sites.iter().find(|it| it.advert.site() == agreement.home);
        let home = home.map_or_else(|| agreement.home.tag().into(), |it| it.advert.name().clone());
        let document = agreement_as_xml(job, &agreement, &site, &home, task.as_ref());
        AgreementView { site, site_id: agreement.site, document }
    });
    Ok(Json(views.collect()))
}

/// What the tasks with these needs run, if that is the same for all.
fn common_action(plan: &Plan, needs: &Needs) -> Option<Action> {
    let actions = plan.job().steps.iter().filter_map(Step::action);
    let mut actions = actions.filter(|action| action.needs == *needs);
    let only = actions.next().filter(|_| actions.next().is_none())?;
    Point::default().action(only).ok()
}
