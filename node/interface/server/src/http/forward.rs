//! Any node answers for any job: a request about a job that is at home elsewhere is passed on.
//!
//! Every node that is asked first tries to answer, and says `home_unreachable` if it is not the
//! job's home. So a home that has just changed is found by asking again.

use std::time::Duration;

use axum::BoxError;
use axum::body::{Body, Bytes};
use axum::extract::{FromRequest, OriginalUri, Path, Request};
use axum::http::header::CONTENT_TYPE;
use axum::http::request::Parts;
use axum::http::{Method, StatusCode, Uri};
use axum::middleware::Next;
use axum::response::Response;
use hyper_util::rt::TokioIo;
use smartgrid_api::{Code, MAX_WAIT};
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_magate::Custody;
use smartgrid_proto::JobId;
use tokio::time::{Instant, sleep, timeout};

use super::NodeState;
use super::access::{self, AnyCopy};
use super::error::abandoned;
use super::upgrade::{self, Upgrade};
use crate::scheduler::custody::JobLocation;
use crate::{ApiError, Node, Result};

/// How long the Nest is given to find a home that is not known to be up...
const SEARCH_TIMEOUT: Duration = Duration::from_secs(2);
/// ...and keepers, to take its place.
const TAKEOVER_TIMEOUT: Duration = Duration::from_secs(12);
/// How long a home may take to begin its answer, beyond what the request asks it to wait.
const ANSWER_TIMEOUT: Duration = Duration::from_secs(15);

pub(crate) async fn to_home(
    node: NodeState,
    Path(name): Path<String>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Result<Response> {
    let (parts, body) = request.into_parts();
    let body = Bytes::from_request(Request::from_parts(parts.clone(), body), &()).await?;
    let here =
        |parts: &Parts| next.clone().run(Request::from_parts(parts.clone(), body.clone().into()));
    let answer = here(&parts).await;
    if is_answer(&answer) {
        return Ok(answer);
    }
    let (job, mut headers) = access::for_home(&node, &parts, &name).await?;
    headers.extend(parts.headers.get(CONTENT_TYPE).map(|it| (CONTENT_TYPE, it.clone())));
    if Upgrade::is_offered(&parts) {
        headers.extend(upgrade::headers());
    }
    let uri = uri.to_string().replacen(&format!("/jobs/{name}"), &format!("/jobs/{job}"), 1);
    let uri: Uri = uri.parse().map_err(ApiError::invalid)?;
    let forwarded = || {
        let mut forwarded = Request::new(Body::from(body.clone()));
        (*forwarded.method_mut(), *forwarded.uri_mut()) = (parts.method.clone(), uri.clone());
        *forwarded.headers_mut() = headers.clone();
        forwarded
    };
    // The time counts from the first try that fails, which may itself have been a long wait.
    let (mut first_failed, mut failure) = (None::<Instant>, None);
    loop {
        let JobLocation { is_here, home, copy, may_move } =
            node.scheduler.locate(job, first_failed.is_some()).await?;
        let waited = first_failed.map(|at| at.elapsed()).unwrap_or_default();
        if is_here && let Some(answer) = Some(here(&parts).await).filter(is_answer) {
            return Ok(answer);
        } else if let Some(home) =
            home.filter(|it| it.liveness == Liveness::Up || waited >= SEARCH_TIMEOUT)
        {
            match exchange(&node, &home, forwarded()).await {
                Ok(answer) if answer.status() == StatusCode::SWITCHING_PROTOCOLS => {
                    let home = hyper::upgrade::on(answer).await.map_err(ApiError::unavailable)?;
                    return Ok(Upgrade::of(&parts)?.splice(TokioIo::new(home)));
                }
                Ok(answer) if is_answer(&answer) => return Ok(answer),
                Ok(_) => failure = Some((home, "it has given the job up".into())),
                Err(cause) if may_move => failure = Some((home, cause)),
                Err(cause) => return Err(unreachable(job, Some((home, cause)), None)),
            }
        }
        let may_answer = |copy: &Custody| {
            let only_reads = parts.method == Method::GET || uri.path().ends_with("/outputs");
            only_reads && (waited >= SEARCH_TIMEOUT || copy.is_homeless)
        };
        if copy.as_ref().is_some_and(may_answer) {
            let mut parts = parts.clone();
            parts.extensions.insert(AnyCopy);
            return Ok(here(&parts).await);
        } else if waited >= if may_move { TAKEOVER_TIMEOUT } else { SEARCH_TIMEOUT } {
            return Err(unreachable(job, failure, copy));
        }
        first_failed.get_or_insert_with(Instant::now);
        sleep(Duration::from_millis(50)).await;
    }
}

fn is_answer(response: &Response) -> bool {
    response.status() != StatusCode::BAD_GATEWAY
}

fn unreachable(job: JobId, failure: Option<(Site, String)>, copy: Option<Custody>) -> ApiError {
    let problem = |message: String| ApiError::new(Code::HomeUnreachable, message);
    match (copy, failure) {
        (Some(copy), _) if copy.is_abandoned => abandoned(job),
        (Some(_), _) => problem(format!("job {job} has no home that this node can reach")).hint(
            "it goes on once two of the three nodes that hold it are in touch; `smartgrid status` names them",
        ),
        (None, Some((home, cause))) => {
            let name = home.advert.name();
            problem(format!("site {name}, the home of job {job}, cannot be reached: {cause}"))
                .hint("the job is not lost; ask again when that node is back")
        }
        (None, None) => {
            let cause = format!("no known site has the id {}", job.home);
            problem(format!("the home of job {job} cannot be reached: {cause}"))
                .hint("check the id; `smartgrid sites` lists the known sites")
        }
    }
}

pub(crate) async fn exchange(
    node: &Node,
    home: &Site,
    request: Request,
) -> Result<Response, String> {
    node.network.introduce(&home.advert);
    let exchange = async {
        let stream = node.network.open_api(home.advert.site()).await?;
        let (mut sender, connection) =
            hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
        tokio::spawn(connection.with_upgrades());
        Ok::<_, BoxError>(sender.send_request(request).await?.map(Body::new))
    };
    let answer = timeout(MAX_WAIT.duration() + ANSWER_TIMEOUT, exchange).await;
    answer.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|cause| cause.to_string())
}
