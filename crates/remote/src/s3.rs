use std::collections::BTreeMap;
use std::io;
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use futures_util::{StreamExt, TryStreamExt};
use object_store::aws::{AmazonS3, AmazonS3Builder};
use object_store::path::Path;
use object_store::{ClientConfigKey, ObjectStore, ObjectStoreExt, RetryConfig, WriteMultipart};
use tokio::runtime::Runtime;

use crate::{RemoteFile, Store, Upload, Whereabouts};

/// S3 takes 10,000 parts, so this allows files of 320 GB.
const PART_BYTES: usize = 32 << 20;
const PARTS_IN_FLIGHT: usize = 3;
const PUBLIC: [&str; 7] = [
    "aws_region",
    "aws_default_region",
    "aws_endpoint",
    "aws_endpoint_url",
    "aws_endpoint_url_s3",
    "aws_virtual_hosted_style_request",
    "aws_metadata_endpoint",
];

#[derive(Clone)]
pub(crate) struct S3 {
    bucket: Arc<AmazonS3>,
    runtime: Arc<Runtime>,
}

/// The profile's settings, and over them the environment's.
fn settings() -> BTreeMap<String, String> {
    let profile = std::env::var("AWS_PROFILE").unwrap_or("default".into());
    let mut settings = BTreeMap::new();
    for (variable, name, section) in [
        ("AWS_CONFIG_FILE", "config", format!("profile {profile}")),
        ("AWS_SHARED_CREDENTIALS_FILE", "credentials", profile.clone()),
    ] {
        let path = std::env::var_os(variable)
            .map(PathBuf::from)
            .or_else(|| Some(std::env::home_dir()?.join(".aws").join(name)));
        let Some(file) = path.and_then(|path| ini::Ini::load_from_file_noescape(path).ok()) else { continue };
        let entries = file.section(Some(&section)).or(file.section(Some(&profile))).into_iter().flatten();
        settings
            .extend(entries.map(|(key, value)| (format!("aws_{}", key.trim_start_matches("aws_")), value.to_owned())));
    }
    // A role in a profile is assumed with other credentials, which the client does not do.
    settings.remove("aws_role_arn");
    if std::env::var_os("AWS_ACCESS_KEY_ID").is_some() {
        settings.remove("aws_session_token");
    }
    let variables = std::env::vars_os()
        .filter_map(|(name, value)| Some((name.to_str()?.to_lowercase(), value.into_string().ok()?)));
    settings.extend(variables.filter(|(name, _)| name.starts_with("aws_")));
    settings
}

pub(crate) fn public_settings() -> BTreeMap<String, String> {
    settings().into_iter().filter(|(name, value)| PUBLIC.contains(&name.as_str()) && !value.contains('@')).collect()
}

/// A server's answer may quote the request with its key and token, so only its code is passed on.
fn failed(error: object_store::Error) -> io::Error {
    let text = error.to_string();
    let (cause, answer) = text.split_once('<').unwrap_or((&text, ""));
    let code = answer.split_once("<Code>").and_then(|(_, rest)| rest.split_once('<')).map_or("", |(code, _)| code);
    io::Error::other(format!("{cause}{code}").trim().to_owned())
}

fn key(path: &str) -> io::Result<Path> {
    Path::parse(path).map_err(io::Error::other)
}

impl S3 {
    pub fn connect(bucket: &str) -> io::Result<Self> {
        #[allow(deprecated, reason = "the other provider is a large C build")]
        let _ = rustls::crypto::ring::default_provider().install_default();
        let retry = RetryConfig { max_retries: 6, retry_timeout: Duration::from_secs(60), ..RetryConfig::default() };
        let mut builder = AmazonS3Builder::new()
            .with_retry(retry)
            .with_config(object_store::aws::AmazonS3ConfigKey::Client(ClientConfigKey::Timeout), "300s");
        for (name, value) in settings().into_iter().chain(Whereabouts::get().s3.clone()) {
            if name.starts_with("aws_endpoint") && value.starts_with("http://") {
                builder = builder.with_allow_http(true);
            }
            if let Ok(key) = name.parse() {
                builder = builder.with_config(key, value);
            }
        }
        Ok(Self {
            bucket: builder.with_bucket_name(bucket).build().map_err(failed)?.into(),
            runtime: Runtime::new()?.into(),
        })
    }
}

impl Store for S3 {
    fn list(&self, path: &str) -> io::Result<Option<Vec<(String, u64)>>> {
        let key = key(path)?;
        let below: Vec<_> = self.runtime.block_on(self.bucket.list(Some(&key)).try_collect()).map_err(failed)?;
        let found = match below.is_empty().then(|| self.runtime.block_on(self.bucket.head(&key))) {
            None => below,
            Some(Err(object_store::Error::NotFound { .. })) => return Ok(None),
            Some(object) => vec![object.map_err(failed)?],
        };
        Ok(Some(found.into_iter().map(|object| (format!("/{}", object.location), object.size)).collect()))
    }

    fn open(&self, path: &str) -> io::Result<Box<dyn RemoteFile>> {
        Ok(Box::new(Object { store: self.clone(), key: key(path)? }))
    }

    fn create(&self, path: &str) -> io::Result<Box<dyn Upload>> {
        Ok(Box::new(Draft { object: Object { store: self.clone(), key: key(path)? }, start: Vec::new(), parts: None }))
    }

    fn remove(&self, path: &str) -> io::Result<()> {
        let keys: Vec<Path> =
            self.list(path)?.into_iter().flatten().map(|(path, _)| key(&path)).collect::<io::Result<_>>()?;
        let removals = self.bucket.delete_stream(futures_util::stream::iter(keys).map(Ok).boxed());
        self.runtime.block_on(removals.try_collect::<Vec<_>>()).map(drop).map_err(failed)
    }
}

struct Object {
    store: S3,
    key: Path,
}

impl RemoteFile for Object {
    fn fill(&self, buffer: &mut [u8], offset: u64) -> io::Result<()> {
        let bytes = self
            .store
            .runtime
            .block_on(self.store.bucket.get_range(&self.key, offset..offset + buffer.len() as u64))
            .map_err(failed)?;
        if bytes.len() != buffer.len() {
            return Err(io::Error::other("it shrank while it was being read"));
        }
        buffer.copy_from_slice(&bytes);
        Ok(())
    }
}

/// A small file is put at once, and a large one in parts.
struct Draft {
    object: Object,
    start: Vec<u8>,
    parts: Option<WriteMultipart>,
}

impl Upload for Draft {
    fn write(&mut self, bytes: &[u8]) -> io::Result<()> {
        let Object { store, key } = &self.object;
        let upload = async {
            if self.parts.is_none() && self.start.len() + bytes.len() > PART_BYTES {
                let parts = self
                    .parts
                    .insert(WriteMultipart::new_with_chunk_size(store.bucket.put_multipart(key).await?, PART_BYTES));
                parts.put(std::mem::take(&mut self.start).into());
            }
            match &mut self.parts {
                Some(parts) => parts.wait_for_capacity(PARTS_IN_FLIGHT).await.map(|()| parts.write(bytes))?,
                None => self.start.extend(bytes),
            }
            Ok(())
        };
        store.runtime.block_on(upload).map_err(failed)
    }

    fn commit(mut self: Box<Self>) -> io::Result<()> {
        let Object { store, key } = &self.object;
        let done = match self.parts.take() {
            Some(parts) => store.runtime.block_on(parts.finish()),
            None => store.runtime.block_on(store.bucket.put(key, std::mem::take(&mut self.start).into())),
        };
        done.map(drop).map_err(failed)
    }
}

impl Drop for Draft {
    fn drop(&mut self) {
        if let Some(parts) = self.parts.take() {
            let _ = self.object.store.runtime.block_on(parts.abort());
        }
    }
}
