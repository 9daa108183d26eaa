//! `storage`: who holds the node's disk, and freeing a user's part.

use smartgrid_api::{FreeRequest, Freed, StorageView};
use smartgrid_proto::{Size, UserName};

use crate::output::or_dash;
use crate::{Client, Failure, Result, TextTable, note, print, print_json};

pub(crate) async fn show(client: &Client, json: bool) -> Result<()> {
    let view: StorageView = client.get("/storage").await?;
    if json {
        return print_json(&view);
    }
    let size = |bytes| Size(bytes).rounded().to_string();
    let users = TextTable::of(&view.users)
        .column("USER", |it| it.user.as_ref().map_or("(operator)", UserName::as_str))
        .column("UPLOADS", |it| or_dash(it.user.as_ref().map(|_| size(it.uploads))))
        .column("QUOTA", |it| or_dash(it.quota.map(size)))
        .column("RESULTS", |it| size(it.results));
    let homes = TextTable::of(&view.homes)
        .column("HOME", |it| or_dash(it.name.as_ref()))
        .column("ID", |it| &it.id)
        .column("FILES", |it| size(it.files));
    let (store, free) = (size(view.store), size(view.free));
    print(format!("{users}\n\n{homes}\n\nthe store has {store}, and the disk {free} free"))
}

pub(crate) async fn free(client: &Client, request: FreeRequest, json: bool) -> Result<()> {
    let view: StorageView = client.get("/storage").await?;
    if view.users.iter().all(|it| it.user.as_ref() != Some(&request.user)) {
        return Err(Failure::bad_input(format!("no user {} holds anything here", request.user))
            .hint("`smartgrid storage` lists those who do"));
    }
    let freed: Freed = client.post("/storage/free", &request).await?;
    let files = Size(freed.bytes).rounded();
    note(match request.ended_jobs {
        true => format!("ended jobs deleted: {}; files freed: {files}", freed.jobs),
        false => {
            format!("files freed: {files}; what their jobs use stays, unless --ended-jobs is given")
        }
    });
    if json { print_json(&freed) } else { Ok(()) }
}
