use std::hash::{BuildHasher, RandomState};
use std::io::{self, Write};
use std::path::PathBuf;
use std::sync::Arc;

use hdfs_native::sync::{Client, ClientBuilder, FileReader, FileWriter};
use hdfs_native::{HdfsError, WriteOptions};

use crate::{RemoteFile, Store, Upload, Whereabouts};

pub(crate) struct Hdfs(Arc<Client>);

pub(crate) fn default_file_system() -> Option<String> {
    let home = || std::env::var_os("HADOOP_HOME").map(|home| PathBuf::from(home).join("etc/hadoop"));
    let folder =
        std::env::var_os("HADOOP_CONF_DIR").map(PathBuf::from).or_else(home).unwrap_or("/etc/hadoop/conf".into());
    let text = std::fs::read_to_string(folder.join("core-site.xml")).ok()?;
    let document = roxmltree::Document::parse(&text).ok()?;
    let child = |property: roxmltree::Node, tag| {
        Some(property.children().find(|child| child.has_tag_name(tag))?.text()?.trim().to_owned())
    };
    let property =
        document.descendants().find(|&property| child(property, "name").as_deref() == Some("fs.defaultFS"))?;
    child(property, "value")
        .filter(|url| url.starts_with("hdfs://") || url.starts_with("viewfs://"))
        .map(|url| url.trim_end_matches('/').into())
}

/// Without Kerberos, a task would otherwise act as the account that YARN runs under.
pub(crate) fn user() -> Option<String> {
    std::env::var("HADOOP_USER_NAME").or_else(|_| std::env::var("USER")).ok()
}

fn failed(error: HdfsError) -> io::Error {
    match error {
        HdfsError::IOError(error) => io::Error::other(format!("HDFS: {error}")),
        HdfsError::RPCError(_, message) => {
            io::Error::other(format!("HDFS: {}", message.lines().next().unwrap_or_default()))
        }
        other => io::Error::other(format!("HDFS: {other}: {other:?}")),
    }
}

impl Hdfs {
    pub fn connect(root: &str) -> io::Result<Self> {
        if root.ends_with("://") {
            return Err(io::Error::other(
                "no core-site.xml names a default file system; set HADOOP_CONF_DIR, or write hdfs://HOST:PORT/",
            ));
        }
        let mut builder = ClientBuilder::new().with_url(root);
        let has_credentials = std::env::var_os("HADOOP_USER_NAME").is_some() || user() == Whereabouts::get().hdfs_user;
        if let Some(user) = Whereabouts::get().hdfs_user.as_ref().filter(|_| !has_credentials) {
            builder = builder.with_user(user);
        }
        builder.build().map(|client| Self(client.into())).map_err(failed)
    }
}

impl Store for Hdfs {
    fn list(&self, path: &str) -> io::Result<Option<Vec<(String, u64)>>> {
        let found = match self.0.get_file_info(path) {
            Err(HdfsError::FileNotFound(_)) => return Ok(None),
            Ok(status) if !status.isdir => return Ok(Some(vec![(path.into(), status.length as u64)])),
            other => other.and_then(|_| self.0.list_status(path, true)).map_err(failed)?,
        };
        Ok(Some(
            found
                .into_iter()
                .filter(|status| !status.isdir)
                .map(|status| (status.path, status.length as u64))
                .collect(),
        ))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn RemoteFile>> {
        Ok(Box::new(self.0.read(path).map_err(failed)?))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        let folder = path.rsplit_once('/').map_or("", |(folder, _)| folder);
        let temporary = format!("{folder}/.mapjoin-{:x}", RandomState::new().hash_one(path));
        let writer = self.0.create(&temporary, WriteOptions::default()).map_err(failed)?;
        Ok(Box::new(Draft { client: self.0.clone(), writer, temporary: Some(temporary), path: path.into() }))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        self.0.delete(path, true).map(drop).map_err(failed)
    }
}

impl RemoteFile for FileReader {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        if offset as usize + buffer.len() > self.file_length() {
            return Err(io::Error::other("it shrank while it was being read"));
        }
        self.read_range_buf(buffer, offset as usize).map_err(failed)
    }
}

struct Draft {
    client: Arc<Client>,
    writer: FileWriter,
    temporary: Option<String>,
    path: String,
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        self.writer.write_all(bytes)
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        self.writer.close().map_err(failed)?;
        self.temporary
            .iter()
            .try_for_each(|temporary| self.client.rename(temporary, &self.path, true))
            .map_err(failed)?;
        self.temporary = None;
        Ok(())
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(temporary) = &self.temporary {
            let _ = self.client.delete(temporary, false);
        }
    }
}
