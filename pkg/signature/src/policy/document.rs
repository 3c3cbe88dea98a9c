//! Reads the JSON of a policy strictly. A misspelt or repeated key could otherwise switch a check off.

use std::{
    collections::BTreeMap,
    fmt, io,
    marker::PhantomData,
    path::{Path, PathBuf},
};

use olm_oci::ImageName;
use serde::{
    Deserialize, Deserializer,
    de::{self, IgnoredAny, MapAccess},
};

use super::{
    PolicyError, Problem, Scope,
    identity::Identity,
    requirement::{Requirement, Signed},
    scope::full_prefix,
};
use crate::{KeyError, PublicKey, encoding::Base64};

const DOCKER: &str = "docker";
/// No image comes to this program by these, so their rules are left to the programs that share the file.
const OTHER_TRANSPORTS: [&str; 10] = [
    "atomic",
    "containers-storage",
    "dir",
    "docker-archive",
    "docker-daemon",
    "oci",
    "oci-archive",
    "ostree",
    "sif",
    "tarball",
];

type ReadFile<'a> = &'a dyn Fn(&Path) -> io::Result<Vec<u8>>;

pub(super) struct Rules {
    pub default: Vec<Requirement>,
    pub scopes: BTreeMap<Scope, Vec<Requirement>>,
}

pub(super) fn read(json: &[u8], read_file: ReadFile<'_>) -> Result<Rules, PolicyError> {
    let document = Document::parse(json).map_err(PolicyError::Syntax)?;

    let default = requirements(document.default, read_file)
        .map_err(|problem| PolicyError::InScope { scope: Scope::Default, problem })?;

    let mut scopes = BTreeMap::new();
    for (transport, UniqueKeys(lists)) in document.transports.map(|transports| transports.0).unwrap_or_default() {
        if OTHER_TRANSPORTS.contains(&transport.as_str()) {
            continue;
        }
        if transport != DOCKER {
            return Err(PolicyError::UnknownTransport(transport));
        }

        for (text, list) in lists {
            let in_scope = |problem| PolicyError::InScope { scope: Scope::Docker(text.clone()), problem };

            let scope = Scope::parse(&text).map_err(in_scope)?;
            if scopes.insert(scope, requirements(list, read_file).map_err(in_scope)?).is_some() {
                return Err(in_scope(Problem::RepeatedScope));
            }
        }
    }
    Ok(Rules { default, scopes })
}

fn requirements(list: Vec<WrittenRequirement>, read_file: ReadFile<'_>) -> Result<Vec<Requirement>, Problem> {
    if list.is_empty() {
        return Err(Problem::NoRequirements);
    }
    list.into_iter().map(|written| written.check(read_file)).collect()
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields, expecting = "a policy, which is an object with the key \"default\"")]
struct Document {
    default: Vec<WrittenRequirement>,
    transports: Option<UniqueKeys<UniqueKeys<Vec<WrittenRequirement>>>>,
}

impl Document {
    fn parse(json: &[u8]) -> Result<Self, serde_path_to_error::Error<serde_json::Error>> {
        let json = json.strip_prefix("\u{feff}".as_bytes()).unwrap_or(json);
        let mut reader = serde_json::Deserializer::from_slice(json);

        let document = serde_path_to_error::deserialize(&mut reader)?;
        reader
            .end()
            .map_err(|error| serde_path_to_error::Error::new(serde_path_to_error::Track::new().path(), error))?;
        Ok(document)
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", deny_unknown_fields, expecting = "an object with a \"type\"")]
enum WrittenRequirement {
    InsecureAcceptAnything {},
    Reject {},
    SigstoreSigned(Box<SigstoreSigned>),
    SignedBy(IgnoredAny),
    SignedBaseLayer(IgnoredAny),
}

impl WrittenRequirement {
    fn check(self, read_file: ReadFile<'_>) -> Result<Requirement, Problem> {
        match self {
            Self::InsecureAcceptAnything {} => Ok(Requirement::Accept),
            Self::Reject {} => Ok(Requirement::Reject),
            Self::SigstoreSigned(written) => Ok(Requirement::Signed(Box::new(written.check(read_file)?))),
            Self::SignedBy(_) => Err(Problem::Unsupported("signedBy (GPG)")),
            Self::SignedBaseLayer(_) => Err(Problem::Unsupported("signedBaseLayer")),
        }
    }
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase", deny_unknown_fields)]
struct SigstoreSigned {
    key_path: Option<PathBuf>,
    key_paths: Option<Vec<PathBuf>>,
    key_data: Option<Base64>,
    key_datas: Option<Vec<Base64>>,
    rekor_public_key_path: Option<PathBuf>,
    rekor_public_key_paths: Option<Vec<PathBuf>>,
    rekor_public_key_data: Option<Base64>,
    rekor_public_key_datas: Option<Vec<Base64>>,
    fulcio: Option<IgnoredAny>,
    pki: Option<IgnoredAny>,
    signed_identity: Option<WrittenIdentity>,
}

impl SigstoreSigned {
    fn check(self, read_file: ReadFile<'_>) -> Result<Signed, Problem> {
        if self.fulcio.is_some() {
            return Err(Problem::Unsupported("fulcio (keyless signing)"));
        }
        if self.pki.is_some() {
            return Err(Problem::Unsupported("pki (certificates)"));
        }

        let signers = KeyFields {
            stem: "key",
            path: self.key_path,
            paths: self.key_paths,
            data: self.key_data,
            datas: self.key_datas,
        };
        let keys = signers.read(read_file)?;
        if keys.is_empty() {
            return Err(Problem::NoKey);
        }

        let logs = KeyFields {
            stem: "rekorPublicKey",
            path: self.rekor_public_key_path,
            paths: self.rekor_public_key_paths,
            data: self.rekor_public_key_data,
            datas: self.rekor_public_key_datas,
        };
        let identity = self.signed_identity.map_or(Ok(Identity::Unstated), WrittenIdentity::check)?;

        Ok(Signed { keys, logs: logs.read(read_file)?, identity })
    }
}

/// The four ways to give keys, of which at most one may be used.
struct KeyFields {
    /// What the fields' names begin with.
    stem: &'static str,
    path: Option<PathBuf>,
    paths: Option<Vec<PathBuf>>,
    data: Option<Base64>,
    datas: Option<Vec<Base64>>,
}

impl KeyFields {
    /// The list is empty only if no field is given.
    fn read(self, read_file: ReadFile<'_>) -> Result<Vec<PublicKey>, Problem> {
        let Self { stem, path, paths, data, datas } = self;

        let given = [path.is_some(), paths.is_some(), data.is_some(), datas.is_some()];
        if given.into_iter().filter(|is_given| *is_given).count() > 1 {
            return Err(Problem::SeveralKeyFields(stem));
        }
        if paths.as_ref().is_some_and(Vec::is_empty) {
            return Err(Problem::NoKeysListed(format!("{stem}Paths")));
        }
        if datas.as_ref().is_some_and(Vec::is_empty) {
            return Err(Problem::NoKeysListed(format!("{stem}Datas")));
        }

        let mut keys = Vec::new();
        for path in path.into_iter().chain(paths.into_iter().flatten()) {
            let in_file = |error| Problem::Key { origin: format!("the key file {path:?}"), error };

            let pem = read_file(&path).map_err(KeyError::Unreadable).map_err(in_file)?;
            let file_name = path.file_name().and_then(|name| name.to_str());
            keys.extend(PublicKey::all_in(&pem, file_name).map_err(in_file)?);
        }
        for Base64(pem) in data.into_iter().chain(datas.into_iter().flatten()) {
            let in_data = |error| Problem::Key { origin: format!("{stem}Data, once decoded"), error };
            keys.extend(PublicKey::all_in(&pem, None).map_err(in_data)?);
        }
        Ok(keys)
    }
}

#[derive(Deserialize)]
#[serde(tag = "type", rename_all = "camelCase", rename_all_fields = "camelCase", deny_unknown_fields)]
#[serde(expecting = "a signedIdentity, which is an object with a \"type\"")]
enum WrittenIdentity {
    MatchRepoDigestOrExact {},
    MatchExact {},
    MatchRepository {},
    ExactReference { docker_reference: String },
    ExactRepository { docker_repository: String },
    RemapIdentity { prefix: String, signed_prefix: String },
}

impl WrittenIdentity {
    fn check(self) -> Result<Identity, Problem> {
        let prefix_in = |field, value: String| {
            let expected = "a host, a namespace or a repository, written in full";
            full_prefix(&value).map_err(|_| Problem::Identity { field, expected, value })
        };

        match self {
            Self::MatchRepoDigestOrExact {} => Ok(Identity::MatchRepoDigestOrExact),
            Self::MatchExact {} => Ok(Identity::MatchExact),
            Self::MatchRepository {} => Ok(Identity::MatchRepository),
            Self::ExactReference { docker_reference: value } => match value.parse::<ImageName>() {
                Ok(name) if !name.is_bare() => Ok(Identity::ExactReference(name)),
                _ => {
                    Err(Problem::Identity { field: "dockerReference", expected: "a name with a tag or digest", value })
                }
            },
            Self::ExactRepository { docker_repository: value } => match value.parse() {
                Ok(name) => Ok(Identity::ExactRepository(name)),
                Err(_) => Err(Problem::Identity { field: "dockerRepository", expected: "a repository", value }),
            },
            Self::RemapIdentity { prefix, signed_prefix } => Ok(Identity::Remap {
                prefix: prefix_in("prefix", prefix)?,
                signed_prefix: prefix_in("signedPrefix", signed_prefix)?,
            }),
        }
    }
}

/// An object in which a repeated key is an error. serde's own maps keep the last value.
struct UniqueKeys<T>(BTreeMap<String, T>);

impl<'de, T: Deserialize<'de>> Deserialize<'de> for UniqueKeys<T> {
    fn deserialize<D: Deserializer<'de>>(deserializer: D) -> Result<Self, D::Error> {
        deserializer.deserialize_map(UniqueKeysVisitor(PhantomData))
    }
}

struct UniqueKeysVisitor<T>(PhantomData<T>);

impl<'de, T: Deserialize<'de>> de::Visitor<'de> for UniqueKeysVisitor<T> {
    type Value = UniqueKeys<T>;

    fn expecting(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("an object")
    }

    fn visit_map<A: MapAccess<'de>>(self, mut entries: A) -> Result<Self::Value, A::Error> {
        let mut map = BTreeMap::new();
        while let Some(key) = entries.next_key::<String>()? {
            if map.contains_key(&key) {
                return Err(de::Error::custom(format!("{key:?} is given twice")));
            }
            map.insert(key, entries.next_value()?);
        }
        Ok(UniqueKeys(map))
    }
}
