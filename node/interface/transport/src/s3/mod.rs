//! Objects in S3-compatible storage. `rusty-s3` signs the requests, and reads the answers.
//!
//! A path is a bucket's name, a `/` and a key. Every call blocks.

mod settings;

use std::io::{self, Read};
use std::thread::sleep;
use std::time::Duration;

use rusty_s3::actions::{CreateMultipartUpload, ListObjectsV2};
use rusty_s3::{Bucket, S3Action, UrlStyle};
use ureq::http::header::{CONTENT_LENGTH, ETAG};
use ureq::http::{Response, StatusCode};
use ureq::{Agent, Body, SendBody};
use url::Url;

pub use self::settings::S3Settings;
use self::settings::Service;
use crate::download_settings;

/// For how long a signature lets its request begin.
const VALIDITY: Duration = Duration::from_secs(3600);
/// A larger object is sent in parts of this size, unless that makes too many.
const PART_BYTES: u64 = 64 << 20;
const MAX_PARTS: u64 = 10_000;
/// The pauses before a request is sent again, after a failure that may pass.
const PAUSES: [Duration; 3] =
    [Duration::from_millis(200), Duration::from_secs(1), Duration::from_secs(4)];

/// A client of one service.
pub struct S3 {
    service: Service,
    agent: Agent,
}

type Answer = Result<Response<Body>, ureq::Error>;

impl S3 {
    /// Reads what the settings leave out, and sends nothing.
    pub fn new(settings: &S3Settings) -> io::Result<Self> {
        let config = download_settings().max_redirects(0).http_status_as_error(false);
        Ok(Self { service: settings.complete()?, agent: config.build().new_agent() })
    }

    fn locate<'a>(&self, path: &'a str) -> io::Result<(Bucket, &'a str)> {
        let (name, key) = path.split_once('/').unwrap_or((path, ""));
        let Service { endpoint, region, .. } = &self.service;
        let is_host_name = endpoint.is_none() && !name.contains('.');
        let style = if is_host_name { UrlStyle::VirtualHost } else { UrlStyle::Path };
        let endpoint = endpoint.clone().unwrap_or(format!("https://s3.{region}.amazonaws.com"));
        let bad = |cause: String| io::Error::other(format!("the endpoint {endpoint}: {cause}"));
        let url = Url::parse(&endpoint).map_err(|it| bad(it.to_string()))?;
        let bucket = Bucket::new(url, style, name.to_owned(), region.clone());
        Ok((bucket.map_err(|it| bad(it.to_string()))?, key))
    }

    /// An object's content. If there is none, the error's kind is `NotFound`.
    pub fn get(&self, path: &str) -> io::Result<impl Read + use<>> {
        let (bucket, key) = self.locate(path)?;
        if key.is_empty() {
            return Err(io::Error::new(io::ErrorKind::NotFound, "it is a whole bucket"));
        }
        let url = bucket.get_object(self.service.credentials.as_ref(), key).sign(VALIDITY);
        Ok(send(|| self.agent.get(url.as_str()).call())?.into_body().into_reader())
    }

    /// The keys below a path, without that path and its `/`. It stops once it has more than `most`.
    pub fn list(&self, path: &str, most: usize) -> io::Result<Vec<String>> {
        let (bucket, key) = self.locate(path)?;
        let prefix = if key.is_empty() { String::new() } else { format!("{key}/") };
        let (mut request, mut keys) =
            (bucket.list_objects_v2(self.service.credentials.as_ref()), Vec::new());
        request.with_prefix(prefix.as_str());
        loop {
            let url = request.sign(VALIDITY);
            let page = text(send(|| self.agent.get(url.as_str()).call())?)?;
            let page = ListObjectsV2::parse_response(&page).map_err(io::Error::other)?;
            let found = page.contents.iter().filter_map(|it| it.key.strip_prefix(&prefix));
            keys.extend(found.map(str::to_owned));
            match page.next_continuation_token.filter(|it| !it.is_empty() && keys.len() <= most) {
                Some(token) => request.with_continuation_token(token),
                None => return Ok(keys),
            }
        }
    }

    /// Writes an object, which appears only once it is whole. `open` gives its content from an offset.
    pub fn put<R: Read>(
        &self,
        path: &str,
        size: u64,
        open: impl Fn(u64) -> io::Result<R>,
    ) -> io::Result<()> {
        let ((bucket, key), keys) = (self.locate(path)?, self.service.credentials.as_ref());
        let put = |url: Url, offset: u64, length: u64| {
            send(|| {
                let request = self.agent.put(url.as_str()).header(CONTENT_LENGTH, length);
                request.send(SendBody::from_reader(&mut open(offset)?.take(length)))
            })
        };
        if size <= PART_BYTES {
            return put(bucket.put_object(keys, key).sign(VALIDITY), 0, size).map(drop);
        }
        let url = bucket.create_multipart_upload(keys, key).sign(VALIDITY);
        let created = text(send(|| self.agent.post(url.as_str()).send_empty())?)?;
        let created = CreateMultipartUpload::parse_response(&created).map_err(io::Error::other)?;
        let (id, part) = (created.upload_id(), PART_BYTES.max(size.div_ceil(MAX_PARTS)));
        let put_parts = || {
            let mut tags = Vec::new();
            for (number, offset) in (1..).zip((0..size).step_by(part as usize)) {
                let url = bucket.upload_part(keys, key, number, id).sign(VALIDITY);
                let answer = put(url, offset, part.min(size - offset))?;
                let tag = answer.headers().get(ETAG).and_then(|it| it.to_str().ok());
                tags.push(tag.unwrap_or_default().to_owned());
            }
            let end = bucket.complete_multipart_upload(keys, key, id, tags.iter().map(|it| &**it));
            let (url, body) = (end.sign(VALIDITY), end.body());
            // This one can fail after it has answered 200.
            let answer = text(send(|| self.agent.post(url.as_str()).send(&body))?)?;
            refusal(&answer).map_or(Ok(()), |cause| Err(io::Error::other(cause)))
        };
        put_parts().inspect_err(|_| {
            let url = bucket.abort_multipart_upload(keys, key, id).sign(VALIDITY);
            _ = self.agent.delete(url.as_str()).call();
        })
    }
}

/// A successful answer. No error quotes the request's URL, which holds a signature.
fn send(request: impl Fn() -> Answer) -> io::Result<Response<Body>> {
    let may_pass = |answer: &Answer| match answer {
        Ok(answer) => {
            answer.status().is_server_error() || answer.status() == StatusCode::TOO_MANY_REQUESTS
        }
        Err(error) => matches!(error, ureq::Error::Io(_)),
    };
    let (mut answer, mut pauses) = (request(), PAUSES.into_iter());
    while let Some(pause) = pauses.next().filter(|_| may_pass(&answer)) {
        sleep(pause);
        answer = request();
    }
    let answer =
        answer.map_err(|cause| io::Error::other(format!("S3 is out of reach: {cause}")))?;
    let status = answer.status();
    if status.is_success() {
        return Ok(answer);
    }
    let cause = text(answer).ok().and_then(|it| refusal(&it));
    let kind = if status == StatusCode::NOT_FOUND {
        io::ErrorKind::NotFound
    } else {
        io::ErrorKind::Other
    };
    Err(io::Error::new(kind, cause.unwrap_or_else(|| format!("S3 answers {status}"))))
}

fn text(mut answer: Response<Body>) -> io::Result<String> {
    answer.body_mut().read_to_string().map_err(ureq::Error::into_io)
}

/// What an answer says, if it is S3's document for an error.
fn refusal(answer: &str) -> Option<String> {
    let document = roxmltree::Document::parse(answer.trim_start()).ok()?;
    let error = Some(document.root_element()).filter(|it| it.has_tag_name("Error"))?;
    let field = |name| error.children().find(|it| it.has_tag_name(name)).and_then(|it| it.text());
    Some(format!("S3 answers {}: {}", field("Code")?, field("Message").unwrap_or_default()))
}
