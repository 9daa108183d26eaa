//! Any node answers for any job: a request about another home's job is passed on to that home.

use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{OriginalUri, Path, Request, State};
use axum::middleware::Next;
use axum::response::Response;
use hyper_util::rt::TokioIo;
use smartgrid_datastore::meet::{Liveness, Site};
use smartgrid_proto::{JobId, SiteId};
use tokio::time::{Instant, sleep, timeout};

use super::{Node, access};
use crate::api::{Code, MAX_WAIT, Problem};

/// How long the Nest is given to find a home that is not known to be up.
const SEARCH: Duration = Duration::from_secs(2);
/// How long a home may take to begin its answer, beyond what the request asks it to wait.
const ANSWER: Duration = Duration::from_secs(15);

pub(super) async fn to_home(
    State(node): State<Arc<Node>>,
    Path(name): Path<String>,
    OriginalUri(uri): OriginalUri,
    request: Request,
    next: Next,
) -> Result<Response, Problem> {
    let Some(job) = name.parse::<JobId>().ok().filter(|job| job.home != node.id().tag()) else {
        return Ok(next.run(request).await);
    };
    let headers = access::for_home(&request, job)?;
    let home = find_home(&node, job).await?.advert;
    node.network.introduce(&home);

    let mut passed = Request::new(Body::empty());
    (*passed.method_mut(), *passed.uri_mut()) = (request.method().clone(), uri);
    *passed.headers_mut() = headers;
    let answer = timeout(MAX_WAIT.duration() + ANSWER, exchange(&node, home.site(), passed)).await;
    answer.unwrap_or_else(|elapsed| Err(elapsed.into())).map_err(|cause| {
        let message =
            format!("site {}, the home of job {job}, cannot be reached: {cause}", home.name());
        Problem::new(Code::HomeUnreachable, message)
            .hint("the job is not lost; ask again when that node is back")
    })
}

async fn find_home(node: &Node, job: JobId) -> Result<Site, Problem> {
    let deadline = Instant::now() + SEARCH;
    loop {
        let known = node.handle.ask(move |magate, store, now| {
            let home =
                magate.sites(store).into_iter().find(|site| site.advert.site().tag() == job.home);
            if home.as_ref().is_none_or(|home| home.liveness == Liveness::Down) {
                magate.look_up(store, now, job.home);
            }
            home
        });
        match known.await? {
            Some(home) if home.liveness == Liveness::Up || Instant::now() >= deadline => {
                return Ok(home);
            }
            None if Instant::now() >= deadline => {
                let message = format!(
                    "the home of job {job} cannot be reached: no known site has the id {}",
                    job.home
                );
                return Err(Problem::new(Code::HomeUnreachable, message)
                    .hint("check the id; `smartgrid sites` lists the known sites"));
            }
            _ => sleep(Duration::from_millis(50)).await,
        }
    }
}

async fn exchange(
    node: &Node,
    home: SiteId,
    request: Request,
) -> Result<Response, Box<dyn std::error::Error + Send + Sync>> {
    let stream = node.network.open_api(home).await?;
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(stream)).await?;
    tokio::spawn(connection);
    Ok(sender.send_request(request).await?.map(Body::new))
}
