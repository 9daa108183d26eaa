//! The routes that show who holds the node's disk, and that free a user's part.

use std::collections::BTreeMap;

use axum::Json;
use smartgrid_api::{FreeRequest, Freed, HomeStorage, StorageView, UserStorage};
use smartgrid_magate::Uploader;
use smartgrid_proto::{HomeTag, Size, UserName};
use tokio::task::spawn_blocking;

use crate::files::quota::sender;
use crate::http::{JsonArg, NodeState};
use crate::{Node, Result};

pub(crate) async fn show(node: NodeState) -> Result<Json<StorageView>> {
    let mut users = BTreeMap::new();
    let blank = |user: &Option<UserName>| UserStorage { user: user.clone(), ..Default::default() };
    for Uploader { name, bytes } in node.scheduler.uploaders().await? {
        users.entry(Some(name)).or_insert_with_key(blank).uploads = bytes.0;
    }
    for (user, bytes) in node.scheduler.results_by_user().await? {
        users.entry(user).or_insert_with_key(blank).results = bytes;
    }
    for token in node.tokens.views() {
        users.entry(Some(token.user)).or_insert_with_key(blank);
    }
    for it in users.values_mut() {
        let Some(user) = &it.user else { continue };
        it.uploads += node.files.unfinished(&sender(Some(user)))?.0;
        it.quota = Some(node.quota.limit(&node.room, Size(it.uploads)).0);
    }

    let (files, mut homes) = (node.files.clone(), BTreeMap::<HomeTag, u64>::new());
    for file in spawn_blocking(move || files.stored()).await?? {
        *homes.entry(file.home).or_default() += file.blob.size.0;
    }
    let sites = node.scheduler.sites().await?;
    let name = |home| sites.iter().find(|it| it.advert.site().tag() == home);
    let view = |(id, files)| HomeStorage {
        name: name(id).map(|it| it.advert.name().clone()),
        id: HomeTag::to_string(&id),
        files,
    };
    Ok(Json(StorageView {
        free: node.room.free()?.0.0,
        store: node.disk.size()?.0,
        homes: homes.into_iter().map(view).collect(),
        users: users.into_values().collect(),
    }))
}

pub(crate) async fn free(node: NodeState, request: JsonArg<FreeRequest>) -> Result<Json<Freed>> {
    let Json(FreeRequest { user, ended_jobs }) = request?;
    node.free(&user, ended_jobs).await.map(Json)
}

impl Node {
    /// Drops what a user has uploaded and no job needs; with `ended_jobs`, those jobs first.
    pub(crate) async fn free(&self, user: &UserName, ended_jobs: bool) -> Result<Freed> {
        let (files, home, sender) = (self.files.clone(), self.id().tag(), sender(Some(user)));
        let (unfinished, listed) = spawn_blocking(move || {
            let (since, mut listed) = (files.protected_since(), files.stored()?);
            listed.retain(|file| file.home == home && file.used < since);
            std::io::Result::Ok((files.drop_unfinished(&sender)?, listed))
        })
        .await??;
        let jobs = if ended_jobs { self.scheduler.delete_ended_jobs(user).await? } else { 0 };
        let (files, before) = (self.files.clone(), listed.clone());
        self.scheduler.drop_files_of(user, jobs > 0, (&files, listed)).await?;
        // The deletion of the jobs drops files too.
        let gone = before.into_iter().filter(move |file| !files.contains(home, file.blob));
        let dropped: u64 = spawn_blocking(|| gone.map(|file| file.blob.size.0).sum()).await?;
        Ok(Freed { jobs, bytes: unfinished.0 + dropped })
    }
}
