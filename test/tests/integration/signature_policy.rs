//! The daemon under a signature policy: what it refuses, what it says, and what it leaves alone.

mod daemon;
mod registries;

use std::{path::PathBuf, sync::Arc};

use olm_oci::Blob;
use olm_registry::{
    Config, Credentials, Images, Reference,
    manifest::{Attached, Manifest},
    store::Store,
};
use olm_signature::{ImageName, SigningKey, attachment};
use olm_test::block_on;
use serde_json::{Value, json};
use tempfile::TempDir;

/// The two ways in which cosign attaches a signature.
#[derive(Clone, Copy, Debug)]
enum Format {
    Tag,
    Referrer,
}

/// Someone with a key, whose public half is `cosign.pub` in a folder for policies.
struct Publisher {
    key: SigningKey,
    folder: TempDir,
    images: Images,
}

/// A client with its store in this folder.
fn client(folder: &TempDir, config: Config) -> Images {
    let store = Arc::new(Store::open(&folder.path().join("store"), 1 << 30).unwrap());

    // The tests' runtime installs the TLS provider.
    block_on(async { Images::new(store, Config { personal: true, ..config }) }).unwrap()
}

fn signed() -> Value {
    json!([{"type": "sigstoreSigned", "keyPath": "cosign.pub"}])
}

fn anything() -> Value {
    json!([{"type": "insecureAcceptAnything"}])
}

impl Publisher {
    fn new() -> Self {
        let key = SigningKey::generate().unwrap();
        let folder = tempfile::tempdir().unwrap();
        std::fs::write(folder.path().join("cosign.pub"), key.public_key().to_pem()).unwrap();

        Self { key, images: client(&folder, Config::default()), folder }
    }

    /// Writes a policy that rejects all but these scopes, and returns its path.
    fn policy(&self, scopes: Value) -> PathBuf {
        let path = self.folder.path().join("policy.json");
        let policy = json!({"default": [{"type": "reject"}], "transports": {"docker": scopes}});

        std::fs::write(&path, policy.to_string()).unwrap();
        path
    }

    /// What a status says of content that this publisher has signed, apart from its image.
    fn keys(&self) -> Value {
        json!([{"file": "cosign.pub", "fingerprint": self.key.public_key().name().fingerprint}])
    }

    fn manifest(&self, image: &str) -> Manifest {
        let image: Reference = image.parse().unwrap();
        let no_logins = Credentials::default();

        block_on(self.images.remote(&image, &no_logins).unwrap().manifest(&image.target)).unwrap()
    }

    fn sign(&self, image: &str) {
        self.sign_as(image, image, Format::Tag);
    }

    /// Signs the manifest that `image` names, and none of its children.
    fn sign_as(&self, image: &str, identity: &str, format: Format) {
        let subject = self.manifest(image);
        let signature = match format {
            Format::Tag => {
                let names = [identity.parse::<ImageName>().unwrap()];
                attachment::with_signatures(None, &self.key, subject.digest.as_str(), &names).unwrap().unwrap()
            }
            Format::Referrer => {
                attachment::bundle(&self.key, &Blob::new(&subject.media_type, subject.bytes.to_vec())).unwrap()
            }
        };

        let no_logins = Credentials::default();
        let remote = self.images.remote(&image.parse().unwrap(), &no_logins).unwrap();
        for blob in &signature.blobs {
            block_on(remote.put_blob(&blob.bytes)).unwrap();
        }

        let manifest = Manifest::parse(signature.manifest.bytes).unwrap();
        match format {
            Format::Tag => block_on(remote.attach(&subject.digest, Attached::Signatures, &manifest)).unwrap(),
            Format::Referrer => block_on(remote.add_referrer(&manifest)).unwrap(),
        }
    }
}
