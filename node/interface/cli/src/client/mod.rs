//! A client of the API.

mod endpoint;
pub(crate) mod node_options;
pub(crate) mod user_key;

use std::str::FromStr;
use std::time::Duration;
use std::{fmt, io};

use axum::body::Body;
use futures::TryStreamExt;
use http_body_util::BodyExt;
use hyper::body::Incoming;
use hyper::header::{AUTHORIZATION, CONNECTION, CONTENT_TYPE, LINK, UPGRADE};
use hyper::http::request::Builder;
use hyper::upgrade::Upgraded;
use hyper::{Method, Request, Response, StatusCode};
use hyper_util::client::legacy;
use hyper_util::rt::{TokioExecutor, TokioIo};
use serde::Serialize;
use serde::de::DeserializeOwned;
use smartgrid_api::{
    Deleted, ExplanationView, Finding, ForecastView, InviteRequest, Invited, JobQuery, JobView,
    MAX_PAGE, MAX_WAIT, MissingFile, MissingFiles, MissingFilesRequest, NodeView, OutputsRequest,
    PREFIX, Problem, Receipt, SiteView, SubmitRequest, Submitted, TaskView, UPGRADE_PROTOCOL,
    WARRANT_HEADER,
};
use smartgrid_datastore::NodeDir;
use smartgrid_proto::{Blob, JobId, ParseError, Right, Span, TaskIndex, Warrant};
use smartgrid_transport::read_token;
use tokio::io::AsyncRead;
use tokio::time::{Instant, sleep};
use tokio_util::io::{ReaderStream, StreamReader};

use self::endpoint::Endpoint;
use crate::{Exit, Failure, Result};

/// The longest outage of the node that a running command waits out.
const MAX_OUTAGE: Duration = Duration::from_secs(20);

/// The longest that a request which waits for a job may go unanswered.
const MAX_SILENCE: Duration = Duration::from_secs(120);

/// How long an idle connection is used again, which is well before a node hangs up on it.
const IDLE_TIMEOUT: Duration = Duration::from_secs(3);

/// A job as a user names it.
#[derive(Debug, Clone, Copy)]
pub enum JobRef {
    /// The newest at this node.
    Last,
    /// By its id.
    Id(JobId),
}

impl FromStr for JobRef {
    type Err = ParseError;

    fn from_str(text: &str) -> Result<Self, ParseError> {
        if text == "last" { Ok(Self::Last) } else { text.trim().parse().map(Self::Id) }
    }
}

impl fmt::Display for JobRef {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self {
            Self::Last => f.write_str("last"),
            Self::Id(id) => id.fmt(f),
        }
    }
}

/// Speaks to one node, with one token.
pub struct Client {
    pub(crate) endpoint: Endpoint,
    http: legacy::Client<Endpoint, Body>,
    pub(crate) token: String,
    node: tokio::sync::OnceCell<NodeView>,
}

impl Client {
    /// The operator's client of the node in this directory.
    pub fn new(dir: NodeDir) -> Result<Self> {
        let token = read_token(&dir.token()).map_err(|error| match error.kind() {
            io::ErrorKind::NotFound if !dir.config().exists() => Failure::no_node(&dir),
            _ => Failure::file("read", &dir.token(), error),
        })?;
        Self::with_token(Endpoint::Socket(dir), &token)
    }

    pub(crate) fn with_token(endpoint: Endpoint, token: &str) -> Result<Self> {
        let token = token.trim().to_owned();
        if token.is_empty() || !token.chars().all(|c| c.is_ascii_graphic()) {
            return Err(Failure::bad_input("that is not a token")
                .hint("a token is the one word that `smartgrid token create` prints"));
        }
        let http = legacy::Client::builder(TokioExecutor::new())
            .pool_idle_timeout(IDLE_TIMEOUT)
            .build(endpoint.clone());
        Ok(Self { endpoint, http, token, node: tokio::sync::OnceCell::new() })
    }

    /// Who the node is.
    pub async fn node(&self) -> Result<&NodeView> {
        self.node.get_or_try_init(|| self.get("/node")).await
    }

    /// The sites that the node knows.
    pub async fn sites(&self) -> Result<Vec<SiteView>> {
        self.get("/sites").await
    }

    /// Makes an invite.
    pub async fn invite(&self, request: &InviteRequest) -> Result<Invited> {
        self.post("/invites", request).await
    }

    /// What the node has found about itself.
    pub async fn findings(&self) -> Result<Vec<Finding>> {
        self.get("/findings").await
    }

    /// The rows of the node's store, as of one commit.
    pub async fn export(&self) -> Result<impl AsyncRead + Unpin + use<>> {
        self.send(self.request(Method::GET, "/store"), Body::empty()).await.map(reader)
    }

    /// Puts an input file into the node's file store.
    pub async fn upload(&self, file: impl AsyncRead + Send + 'static) -> Result<Blob> {
        self.upload_to("/files", file).await
    }

    /// Likewise for a file whose hash is known, from an offset on.
    pub(crate) async fn upload_rest(
        &self,
        Blob { hash, size }: Blob,
        offset: u64,
        rest: impl AsyncRead + Send + 'static,
    ) -> Result<Blob> {
        self.upload_to(&format!("/files?hash={hash}&size={}&offset={offset}", size.0), rest).await
    }

    async fn upload_to(&self, route: &str, file: impl AsyncRead + Send + 'static) -> Result<Blob> {
        let body = Body::from_stream(ReaderStream::with_capacity(file, 256 << 10));
        self.send_for_json(self.request(Method::POST, route), body).await
    }

    /// Those of up to a page of files that must be uploaded.
    pub(crate) async fn missing_files(&self, files: Vec<Blob>) -> Result<Vec<MissingFile>> {
        let answer: MissingFiles =
            self.post("/files/missing", &MissingFilesRequest { files }).await?;
        Ok(answer.missing)
    }

    /// Submits a job whose inputs have been uploaded.
    pub async fn submit(&self, request: &SubmitRequest) -> Result<Submitted> {
        self.post_job("/jobs", request).await
    }

    /// What that job would take over from the one that it resumes.
    pub(crate) async fn forecast(&self, request: &SubmitRequest) -> Result<ForecastView> {
        self.post_job("/forecasts", request).await
    }

    async fn post_job<T: DeserializeOwned>(&self, route: &str, job: &SubmitRequest) -> Result<T> {
        let mut request = self.request(Method::POST, route);
        if let Some(earlier) = job.resume {
            request = self.with_warrant(request, earlier, Right::Read).await?;
        }
        read_json(self.post_json(request, job).await?.into_body()).await
    }

    /// The node's newest jobs that match, oldest first. The query's `limit` is for all pages.
    pub(crate) async fn jobs(&self, mut query: JobQuery) -> Result<Vec<JobView>> {
        let (limit, mut newest_first) = (query.limit.unwrap_or(usize::MAX), Vec::new());
        while newest_first.len() < limit {
            query.limit = Some(MAX_PAGE.min(limit - newest_first.len()));
            let query_string = serde_urlencoded::to_string(&query).map_err(Failure::bad_input)?;
            let request = self.request(Method::GET, &format!("/jobs?{query_string}"));
            let (head, page) = self.send(request, Body::empty()).await?.into_parts();
            newest_first.extend(read_json::<Vec<JobView>>(page).await?.into_iter().rev());
            let link = head.headers.get(LINK).and_then(|link| link.to_str().ok());
            let next = link.and_then(|link| link.split_once('?')?.1.split_once('>'));
            match next.and_then(|(query_string, _)| serde_urlencoded::from_str(query_string).ok()) {
                Some(next) => query = next,
                None => break,
            }
        }
        newest_first.reverse();
        Ok(newest_first)
    }

    pub(crate) async fn status(&self, job: JobRef) -> Result<JobView> {
        self.get_job(job, "").await
    }

    /// How a job stands once it has ended, or once the timeout has passed. It waits out a restart
    /// of the node or of the job's home.
    pub async fn wait(&self, job: JobId, timeout: Option<Duration>) -> Result<JobView> {
        let (began, mut retry) = (Instant::now(), OutageRetry::default());
        loop {
            let left = timeout.map(|timeout| timeout.saturating_sub(began.elapsed()));
            let wait = left.map_or(MAX_WAIT, Span::from).min(MAX_WAIT);
            let route = format!("?wait={}ms", wait.duration().as_millis());
            let request = self.job_request(JobRef::Id(job), &route, Right::Read).await?;
            // A connection that a router has dropped stays silent for ever.
            let answer = self.send_for_json::<JobView>(request, Body::empty());
            let answer = tokio::time::timeout(MAX_SILENCE, answer).await;
            match answer.unwrap_or_else(|_| Err(connection_broke("it has fallen silent"))) {
                Ok(status) if status.ended || wait < MAX_WAIT => return Ok(status),
                Ok(_) => retry = OutageRetry::default(),
                Err(failure) => retry.pause_or_fail(failure).await?,
            }
        }
    }

    /// A page of a job's tasks, from an index on. One of fewer than [`MAX_PAGE`] is the last.
    pub async fn tasks(&self, job: JobId, from: TaskIndex) -> Result<Vec<TaskView>> {
        self.get_job(JobRef::Id(job), &format!("/tasks?from={from}")).await
    }

    /// All pages of a route that lists a job's tasks. It ends in `?` or `&`.
    pub(crate) fn task_pages(&self, job: JobId, route: String) -> TaskPages<'_> {
        TaskPages { client: self, job, route, from: Some(TaskIndex(0)) }
    }

    /// Why a job's tasks wait or failed.
    pub(crate) async fn explain(&self, job: JobRef) -> Result<ExplanationView> {
        self.get_job(job, "/explanation").await
    }

    pub(crate) async fn cancel(&self, job: JobRef) -> Result<JobView> {
        self.change(job, ("/cancel", Right::Cancel), &()).await
    }

    /// Posts to one of a job's routes.
    pub(crate) async fn change<T: DeserializeOwned>(
        &self,
        job: JobRef,
        (route, right): (&str, Right),
        body: &impl Serialize,
    ) -> Result<T> {
        let request = self.job_request(job, route, right).await?;
        read_json(self.post_json(request, body).await?.into_body()).await
    }

    pub(crate) async fn delete_job(&self, job: JobRef) -> Result<Deleted> {
        let request = self.job_request(job, "", Right::Delete).await?;
        self.send_for_json(request.method(Method::DELETE), Body::empty()).await
    }

    /// An archive of some of a job's files.
    pub(crate) async fn outputs(
        &self,
        job: JobId,
        which: &OutputsRequest,
    ) -> Result<impl AsyncRead + Unpin + use<>> {
        let request = self.job_request(JobRef::Id(job), "/outputs", Right::Read).await?;
        self.post_json(request, which).await.map(reader)
    }

    /// Tells an ended job's home what is stored here. If that fails, the job only stays longer.
    pub(crate) async fn confirm_fetch(&self, job: JobId, receipt: Receipt) {
        _ = self.change::<JobView>(JobRef::Id(job), ("/receipt", Right::Read), &receipt).await;
    }

    /// A connection into a running task, through one of its job's routes.
    pub(crate) async fn enter(
        &self,
        job: JobId,
        route: &str,
        body: &impl Serialize,
    ) -> Result<TokioIo<Upgraded>> {
        let request = self.job_request(JobRef::Id(job), route, Right::Enter).await?;
        let request = request.header(CONNECTION, "upgrade").header(UPGRADE, UPGRADE_PROTOCOL);
        let answer = self.post_json(request, body).await?;
        hyper::upgrade::on(answer).await.map(TokioIo::new).map_err(connection_broke)
    }

    /// Reads one of a job's streaming routes.
    pub(crate) async fn stream(
        &self,
        job: JobRef,
        route: &str,
    ) -> Result<impl AsyncRead + Unpin + use<>> {
        self.send(self.job_request(job, route, Right::Read).await?, Body::empty()).await.map(reader)
    }

    /// Reads one of a job's JSON routes.
    pub(crate) async fn get_job<T: DeserializeOwned>(&self, job: JobRef, route: &str) -> Result<T> {
        self.send_for_json(self.job_request(job, route, Right::Read).await?, Body::empty()).await
    }

    /// A request about a job, with the user's warrant if the job is at home elsewhere.
    async fn job_request(&self, job: JobRef, route: &str, right: Right) -> Result<Builder> {
        let request = self.request(Method::GET, &format!("/jobs/{job}{route}"));
        let JobRef::Id(job) = job else { return Ok(request) };
        self.with_warrant(request, job, right).await
    }

    async fn with_warrant(&self, request: Builder, job: JobId, right: Right) -> Result<Builder> {
        let bearer = self.node().await?.id;
        let key = (job.home != bearer.tag()).then(user_key::existing_key).flatten();
        let Some(key) = key else { return Ok(request) };
        Ok(request.header(WARRANT_HEADER, key.sign(Warrant { job, bearer, right }).to_string()))
    }

    fn request(&self, method: Method, route: &str) -> Builder {
        let base = self.endpoint.url().unwrap_or_else(|| "http://localhost".into());
        let request = Request::builder().method(method).uri(format!("{base}{PREFIX}{route}"));
        request.header(AUTHORIZATION, format!("Bearer {}", self.token))
    }

    pub(crate) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.send_for_json(self.request(Method::GET, route), Body::empty()).await
    }

    /// Deletes what is at a route of the API.
    pub async fn delete<T: DeserializeOwned>(&self, route: &str) -> Result<T> {
        self.send_for_json(self.request(Method::DELETE, route), Body::empty()).await
    }

    pub(crate) async fn post<T: DeserializeOwned>(
        &self,
        route: &str,
        body: &impl Serialize,
    ) -> Result<T> {
        read_json(self.post_json(self.request(Method::POST, route), body).await?.into_body()).await
    }

    async fn post_json(
        &self,
        request: Builder,
        body: &impl Serialize,
    ) -> Result<Response<Incoming>> {
        let body = serde_json::to_vec(body).map_err(Failure::bad_input)?;
        self.send(
            request.method(Method::POST).header(CONTENT_TYPE, "application/json"),
            body.into(),
        )
        .await
    }

    async fn send_for_json<T: DeserializeOwned>(&self, request: Builder, body: Body) -> Result<T> {
        read_json(self.send(request, body).await?.into_body()).await
    }

    async fn send(&self, request: Builder, body: Body) -> Result<Response<Incoming>> {
        let answer = self.http.request(request.body(body).map_err(Failure::bad_input)?);
        let answer = answer.await.map_err(|error| self.endpoint.failure(&error))?;
        let status = answer.status();
        if status.is_success() || status == StatusCode::SWITCHING_PROTOCOLS {
            return Ok(answer);
        }
        Err(match read_json::<Problem>(answer.into_body()).await {
            Ok(problem) => problem.into(),
            Err(failure) if failure.is_unanswered() => failure,
            // A reverse proxy whose node is down.
            Err(_) if matches!(status.as_u16(), 502..=504) => connection_broke(status),
            Err(_) => {
                let message =
                    format!("{} answers {status}, and not as a node would", self.endpoint);
                Failure::new(Exit::Unreachable, message).hint("check the URL")
            }
        })
    }
}

/// All of a job's tasks, which may be millions.
pub(crate) struct TaskPages<'a> {
    client: &'a Client,
    job: JobId,
    route: String,
    from: Option<TaskIndex>,
}

impl TaskPages<'_> {
    /// The next page, which is never empty.
    pub(crate) async fn next<T: DeserializeOwned>(
        &mut self,
        index: fn(&T) -> TaskIndex,
    ) -> Result<Option<Vec<T>>> {
        let Some(from) = self.from else { return Ok(None) };
        let route = format!("{}from={from}", self.route);
        let page: Vec<T> = self.client.get_job(JobRef::Id(self.job), &route).await?;
        self.from = page.get(MAX_PAGE - 1).map(|last| index(last).next());
        Ok(Some(page).filter(|page| !page.is_empty()))
    }
}

/// Retries an unanswered request for up to [`MAX_OUTAGE`] after its first failure.
#[derive(Default)]
pub(crate) struct OutageRetry(Option<Instant>);

impl OutageRetry {
    /// Pauses before the request is made again, or gives the failure back.
    pub(crate) async fn pause_or_fail(&mut self, failure: Failure) -> Result<()> {
        let mut outage = || self.0.get_or_insert_with(Instant::now).elapsed();
        if !failure.is_unanswered() || outage() > MAX_OUTAGE {
            return Err(failure);
        }
        sleep(Duration::from_millis(200)).await;
        Ok(())
    }
}

/// The node, or a job's home, broke off its answer.
pub(crate) fn connection_broke(cause: impl fmt::Display) -> Failure {
    Failure::unanswered(format!("the connection to the node broke: {cause}"))
        .hint("accepted jobs go on; ask again when the node is back")
}

fn reader(answer: Response<Incoming>) -> impl AsyncRead + Unpin {
    StreamReader::new(answer.into_body().into_data_stream().map_err(io::Error::other))
}

async fn read_json<T: DeserializeOwned>(body: Incoming) -> Result<T> {
    let bytes = body.collect().await.map_err(connection_broke)?.to_bytes();
    serde_json::from_slice(&bytes).map_err(|error| {
        Failure::new(Exit::Unreachable, format!("the node's answer cannot be read: {error}"))
    })
}
