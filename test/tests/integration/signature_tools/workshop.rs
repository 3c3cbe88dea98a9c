//! A real registry, and a folder of keys in which the real cosign and skopeo run.

use std::{
    fs,
    net::SocketAddr,
    path::Path,
    process::{Command, Output, Stdio},
    sync::Arc,
};

use axum::{
    Router,
    http::{StatusCode, Uri},
};
use olm_oci::{Compression, Image, ImageConfig, Layer, Node, Platform, Tree, host_architecture};
use olm_registry::{Config, Credentials, Images, Reference, Remote, store::Store};
use olm_signature::EncryptedKey;
use olm_test::{Distribution, block_on, listen, serve};
use parking_lot::Mutex;
use serde_json::{Value, json};
use tempfile::TempDir;

use crate::signing::errors;

pub const PASSWORD: &str = "open sesame";
/// Without these, cosign 3 would ask Sigstore's servers how to sign, and enter the signature in their log.
pub const COSIGN_3_OFFLINE: &str = "--use-signing-config=false --tlog-upload=false";

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Tool {
    Cosign2,
    Cosign3,
    Skopeo,
}

impl Tool {
    pub const ALL: [Self; 3] = [Self::Cosign2, Self::Cosign3, Self::Skopeo];

    fn program(self) -> &'static str {
        match self {
            Self::Cosign2 => "cosign-2",
            Self::Cosign3 => "cosign-3",
            Self::Skopeo => "skopeo-1.22",
        }
    }
}

pub struct Workshop {
    pub registry: Distribution,
    folder: TempDir,
    images: Images,
    no_logins: Credentials,
    /// Whatever a tool would send beyond loopback comes here instead, and fails the test.
    proxy: SocketAddr,
    proxied: Arc<Mutex<Vec<Uri>>>,
}

impl Workshop {
    /// The folder has the keys `ours` and `theirs`, each as a `.key` and a `.pub`.
    pub fn new() -> Self {
        let (listener, proxy) = listen();
        let proxied = Arc::new(Mutex::new(Vec::new()));
        let recorded = proxied.clone();
        let refuse = move |uri: Uri| {
            recorded.lock().push(uri);
            std::future::ready(StatusCode::FORBIDDEN)
        };
        serve(listener, Router::new().fallback(refuse));

        let folder = tempfile::tempdir().unwrap();
        let store = Store::open(&folder.path().join("store"), 0).unwrap();
        let images = Images::new(store.into(), Config { personal: true, ..Config::default() }).unwrap();

        let registry = Distribution::start();
        let workshop = Self { registry, folder, images, no_logins: Credentials::default(), proxy, proxied };

        fs::create_dir(workshop.folder().join("registries.d")).unwrap();
        workshop.write("registries.d/all.yaml", "default-docker: {use-sigstore-attachments: true}");
        workshop.write("registries.conf", "");
        workshop.write("password", PASSWORD);
        workshop.run(Tool::Cosign3, "generate-key-pair --output-key-prefix ours");
        workshop.run(Tool::Cosign2, "generate-key-pair --output-key-prefix theirs");
        workshop
    }

    pub fn folder(&self) -> &Path {
        self.folder.path()
    }

    pub fn write(&self, file: &str, contents: impl AsRef<[u8]>) {
        fs::write(self.folder().join(file), contents).unwrap();
    }

    pub fn read(&self, file: &str) -> Vec<u8> {
        fs::read(self.folder().join(file)).unwrap()
    }

    /// `words` is split at spaces.
    fn attempt(&self, program: &str, words: &str) -> Output {
        let mut command = Command::new(program);
        command.args(words.split(' ')).current_dir(self.folder()).stdin(Stdio::null()).env_clear();
        command.env("PATH", std::env::var_os("PATH").unwrap()).env("HOME", self.folder());
        command.env("COSIGN_PASSWORD", PASSWORD).env("CONTAINERS_REGISTRIES_CONF", "registries.conf");

        // Unless it is given some key of Rekor's, cosign 2 fetches Sigstore's trusted roots, even with `--offline`.
        command.env("SIGSTORE_REKOR_PUBLIC_KEY", "theirs.pub");
        command.envs(["HTTP_PROXY", "HTTPS_PROXY"].map(|variable| (variable, format!("http://{}", self.proxy))));

        let output = command.output();
        let output = output.unwrap_or_else(|error| panic!("{program}: {error}. `make test-signatures` fetches it."));
        assert_eq!(*self.proxied.lock(), Vec::<Uri>::new(), "{program} {words} reached for the network");
        output
    }

    #[track_caller]
    pub fn run_program(&self, program: &str, words: &str) {
        let output = self.attempt(program, words);
        assert!(output.status.success(), "{program} {words}: {}", errors(&output));
    }

    #[track_caller]
    pub fn run(&self, tool: Tool, words: &str) {
        self.run_program(tool.program(), words);
    }

    /// Pushes an image that differs from any other, as `repository:tag`.
    pub fn push_manifest(&self, name: &str) -> Pushed {
        self.push(name, &image_of(name, Platform::linux(host_architecture())))
    }

    /// Pushes an index with a child for this machine and one for another.
    pub fn push_index(&self, name: &str) -> Pushed {
        let platforms = [host_architecture(), "mips64"].map(Platform::linux);
        self.push(name, &Image::index(platforms.map(|platform| (platform.clone(), image_of(name, platform)))))
    }

    fn push(&self, name: &str, image: &Image) -> Pushed {
        let tagged: Reference = format!("{}/{}", self.registry.host, name.to_lowercase()).parse().unwrap();
        block_on(self.images.push(&tagged, &self.no_logins, image)).unwrap();

        let own_platform = image.platform_manifests.first().unwrap_or(&image.manifest);
        Pushed { pinned: tagged.pinned(&image.digest()), own_platform: tagged.pinned(&own_platform.digest()), tagged }
    }

    pub fn remote(&self, image: &Reference) -> Remote<'_> {
        self.images.remote(image, &self.no_logins).unwrap()
    }

    /// cosign signs the manifest that the name gives. skopeo signs an index's children as well.
    pub fn sign_with(&self, tool: Tool, key: &str, image: &Reference) {
        let words = match tool {
            Tool::Cosign2 => format!("sign -y --key {key}.key --tlog-upload=false {image}"),
            Tool::Cosign3 => format!("sign -y --key {key}.key {COSIGN_3_OFFLINE} {image}"),
            Tool::Skopeo => format!(
                "--insecure-policy --registries.d registries.d copy --all --preserve-digests --src-tls-verify=false \
                 --dest-tls-verify=false --sign-by-sigstore-private-key {key}.key --sign-passphrase-file password \
                 docker://{image} docker://{image}"
            ),
        };
        self.run(tool, &words);
    }

    /// Signs with this project's own code.
    pub fn sign(&self, key: &str, image: &Reference, names: &[Reference]) {
        let key = EncryptedKey::parse(&self.read(&format!("{key}.key"))).unwrap().decrypt(PASSWORD.as_bytes()).unwrap();
        block_on(self.images.sign(image, names, &key, &self.no_logins)).unwrap();
    }

    /// The error is what the tool said. skopeo applies its default rule for names.
    pub fn verify_with(&self, tool: Tool, key: &str, image: &Reference) -> Result<(), String> {
        if tool == Tool::Skopeo {
            return self.verify_with_skopeo(&signed_by(key), image);
        }
        let words = format!("verify --key {key}.pub --insecure-ignore-tlog --offline {image}");
        outcome(&self.attempt(tool.program(), &words))
    }

    pub fn verify_with_skopeo(&self, requirement: &Value, image: &Reference) -> Result<(), String> {
        self.write("skopeo.json", json!({"default": [requirement]}).to_string());

        let words = format!(
            "--policy skopeo.json --registries.d registries.d copy --src-tls-verify=false docker://{image} dir:pulled"
        );
        outcome(&self.attempt(Tool::Skopeo.program(), &words))
    }
}

/// The names of one image.
pub struct Pushed {
    pub tagged: Reference,
    pub pinned: Reference,
    /// The manifest for this machine.
    pub own_platform: Reference,
}

pub fn signed_by(key: &str) -> Value {
    json!({"type": "sigstoreSigned", "keyPath": format!("{key}.pub")})
}

fn outcome(output: &Output) -> Result<(), String> {
    if output.status.success() { Ok(()) } else { Err(errors(output)) }
}

fn image_of(text: &str, platform: Platform) -> Image {
    let mut tree = Tree::default();
    tree.insert("name", Node::File(text.into()));

    let layer = Layer::gzip(&tree, Compression::fast()).unwrap();
    Image::new(&ImageConfig { platform, container: json!({}), ..ImageConfig::default() }, vec![layer])
}
