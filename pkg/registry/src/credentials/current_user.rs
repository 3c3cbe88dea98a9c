//! Finds the logins that Docker, Podman and Helm keep for the user who runs this program.

use std::path::PathBuf;

use docker_credential::DockerCredential;

use super::{Credentials, Entry, Login, Pattern};
use crate::{Reference, reference::DOCKER_HUB};

/// The name under which Docker keeps the login for Docker Hub.
const DOCKER_HUB_KEY: &str = "https://index.docker.io/v1/";

impl Credentials {
    /// The logins that Docker, Podman and Helm have for an image. A file that is missing or broken is passed over.
    pub fn of_current_user(image: &Reference) -> Self {
        let docker_key = if image.host == DOCKER_HUB { DOCKER_HUB_KEY } else { &image.host };

        let mut credentials = Self::default();
        credentials.add_file(docker_file(), docker_key, image);
        for path in podman_files() {
            credentials.add_file(path, &image.host, image);
        }
        credentials.add_file(helm_file(), docker_key, image);
        credentials
    }

    /// `key` is the name by which the file's credential helper knows the image's registry.
    fn add_file(&mut self, path: Option<PathBuf>, key: &str, image: &Reference) {
        let Some(file) = path.and_then(|path| std::fs::read(path).ok()) else {
            return;
        };

        let for_registry = match docker_credential::get_credential_from_reader(file.as_slice(), key) {
            Ok(DockerCredential::UsernamePassword(user, password)) => Some(Login::password(&user, &password)),
            Ok(DockerCredential::IdentityToken(token)) => Some(Login::identity_token(&token)),
            Err(_) => None,
        };
        let mut entries = Vec::from_iter(for_registry.map(|login| Entry { pattern: Pattern::new(&image.host), login }));

        // Podman also keeps logins for parts of a registry, such as `quay.io/team`.
        let mut listed = Self::default();
        if listed.add(&file).is_ok() {
            entries.extend(listed.entries);
        }

        for entry in entries {
            if entry.pattern.matches(image) && self.entries.iter().all(|known| known.login != entry.login) {
                self.entries.push(entry);
            }
        }
    }
}

fn docker_file() -> Option<PathBuf> {
    let folder = path_in("DOCKER_CONFIG").or_else(|| in_home(".docker"))?;
    Some(folder.join("config.json"))
}

/// In the order in which Podman reads them.
fn podman_files() -> [Option<PathBuf>; 3] {
    let auth_file = |folder: PathBuf| folder.join("containers/auth.json");

    [path_in("REGISTRY_AUTH_FILE"), path_in("XDG_RUNTIME_DIR").map(auth_file), config_folder().map(auth_file)]
}

/// Where `helm registry login` writes.
fn helm_file() -> Option<PathBuf> {
    let folder = path_in("HELM_CONFIG_HOME").or_else(|| Some(config_folder()?.join("helm")));

    path_in("HELM_REGISTRY_CONFIG").or_else(|| Some(folder?.join("registry/config.json")))
}

fn config_folder() -> Option<PathBuf> {
    path_in("XDG_CONFIG_HOME").or_else(|| in_home(".config"))
}

fn in_home(name: &str) -> Option<PathBuf> {
    Some(path_in("HOME")?.join(name))
}

fn path_in(variable: &str) -> Option<PathBuf> {
    std::env::var_os(variable).filter(|value| !value.is_empty()).map(PathBuf::from)
}
