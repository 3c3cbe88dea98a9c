//! A project as its `PROJECT` file records it, and the steps that add to it.

use std::path::Path;

use anyhow::{Context as _, Result, bail, ensure};
use olm_api::{json, meta::is_dns_label};
use olm_authoring::files::{self, Output};
use serde::{Deserialize, Serialize};

use crate::{Resource, Scope, Webhooks, built_in, render::Renderer, resource::is_lower_case_word};

const PROJECT_FILE: &str = "PROJECT";
/// Tells our projects from kubebuilder's, which have a file of the same name.
const LAYOUT: &str = "rust.olm.operatorframework.io/v2";
/// The code of such a project lacks what the templates call, so nothing can be added to it.
const FIRST_LAYOUT: &str = "rust.olm.operatorframework.io/v1";

/// Names in the manifests add up to 35 characters to the project's, and may have 63.
const MAX_NAME: usize = 28;
const RESERVED_BY_CARGO: [&str; 4] = ["build", "deps", "examples", "incremental"];
/// YAML reads these as booleans or null, and not as text.
const RESERVED_BY_YAML: [&str; 9] = ["true", "false", "null", "yes", "no", "on", "off", "y", "n"];

#[derive(Clone, Default, Deserialize, Serialize)]
#[serde(default, rename_all = "camelCase")]
pub struct Project {
    pub(crate) project_name: String,
    pub(crate) domain: String,
    pub(crate) owner: String,
    pub(crate) license: String,
    layout: Vec<String>,
    resources: Vec<Resource>,
}

/// What to write for an API.
#[derive(Clone, Copy)]
pub struct ApiParts {
    pub types: bool,
    pub controller: bool,
    /// The default is that of the kind's other versions, or else namespaced.
    pub scope: Option<Scope>,
}

impl Project {
    pub fn new(project_name: String, domain: String, owner: String, license: String) -> Result<Self> {
        let project = Self { project_name, domain, owner, license, layout: vec![LAYOUT.into()], resources: Vec::new() };
        project.check()?;
        Ok(project)
    }

    pub fn read(root: &Path) -> Result<Self> {
        let file = files::existing(&root.join(PROJECT_FILE))?;
        if !file.is_object() {
            bail!("there is no PROJECT file here; run `kubectl olm init` first, or go to the project's folder");
        }

        let project: Self = json::decode(&file).context("PROJECT is malformed")?;
        if project.layout == [FIRST_LAYOUT] {
            bail!(project.how_to_move());
        }
        if project.layout != [LAYOUT] {
            bail!("this project was not made by `kubectl olm init`; its layout is {:?}", project.layout);
        }

        project.check()?;
        Ok(project)
    }

    fn how_to_move(&self) -> String {
        let Self { project_name, domain, license, .. } = self;
        let owner = self.owner.replace('\'', r"'\''");

        let mut commands = vec![format!(
            "kubectl olm init --project-name {project_name} --domain {domain} --license {license} --owner '{owner}'"
        )];
        commands.extend(self.resources.iter().flat_map(Resource::commands));

        format!(
            "this project was made by an earlier release, and lacks the code that new controllers and webhooks call.\n\
             It still builds as it is. To add to it, run these in an empty folder:\n  {}\n\
             Then move over your fields in src/api, the bodies of your functions in src/controller and src/webhook, \
             and your edits to config and Cargo.toml",
            commands.join("\n  ")
        )
    }

    fn check(&self) -> Result<()> {
        let name = self.project_name.as_str();
        if !is_lower_case_word(name) || name.len() > MAX_NAME {
            bail!(
                "{name:?} is no project name; give --project-name a letter, \
                 then at most 27 lower-case letters, digits and dashes"
            );
        }
        if RESERVED_BY_CARGO.contains(&name) || RESERVED_BY_YAML.contains(&name) {
            bail!("{name:?} is a reserved word; give --project-name another");
        }

        if !self.domain.split('.').all(is_dns_label) {
            bail!("{:?} is no domain; write it in lower case, like example.com", self.domain);
        }
        ensure!(!self.owner.contains(char::is_control), "--owner must be one line of text");
        Ok(())
    }

    /// The files of a new project. Its folder may hold only what a new repository does.
    pub fn init(&self, root: &Path) -> Result<Output> {
        let names = std::fs::read_dir(root)?.flatten().map(|entry| entry.file_name().to_string_lossy().into_owned());
        let unexpected = names.filter(|name| !name.starts_with('.') && name != "LICENSE");
        if let Some(name) = unexpected.min() {
            bail!("this folder is not empty (it has {name}); run init in a new one");
        }

        self.render(root, &["init"], None)
    }

    pub fn add_api(&mut self, root: &Path, mut resource: Resource, parts: ApiParts) -> Result<Output> {
        ensure!(parts.types || parts.controller, "there is nothing to create; give --resource, --controller or both");
        let index = if parts.types {
            resource.plural = self.plural_for(&resource)?;
            resource.scope = Some(self.scope_for(&resource, parts.scope)?);
            self.record(resource)
        } else {
            self.existing(&resource, "give --resource too")?
        };

        let resource = &self.resources[index];
        let mut template_sets = Vec::new();
        if parts.types {
            template_sets.push("api");
        }

        // One controller serves every version of a kind.
        if parts.controller && !self.other_versions(resource).any(|other| other.controller) {
            template_sets.push("controller");
            template_sets.push(if resource.built_in { "built-in-controller" } else { "own-controller" });
            self.resources[index].controller = true;
        }
        self.render(root, &template_sets, Some(&self.resources[index]))
    }

    pub fn add_webhooks(&mut self, root: &Path, resource: &Resource, wanted: Webhooks) -> Result<Output> {
        let index = self.existing(resource, "run `kubectl olm create api` first")?;
        let kind = &resource.kind;

        if wanted.conversion && self.resources[index].built_in {
            bail!("Kubernetes converts its own {kind}; leave out --conversion");
        }
        if wanted.conversion
            && let Some(hub) = self.other_versions(resource).find(|other| other.webhooks.conversion)
        {
            bail!("{kind} is converted by the webhook of {} already; add the version there", hub.version);
        }

        let recorded = &mut self.resources[index].webhooks;
        let mut template_sets = vec!["webhook"];
        if wanted.defaulting {
            recorded.defaulting = true;
            template_sets.push("defaulting");
        }
        if wanted.validation {
            recorded.validation = true;
            template_sets.push("validation");
        }
        if wanted.conversion {
            recorded.conversion = true;
            template_sets.push("conversion");
        }
        self.render(root, &template_sets, Some(&self.resources[index]))
    }

    /// The position of a kind that the project defines, or else of Kubernetes' own, which is recorded on first use.
    fn existing(&mut self, resource: &Resource, advice: &str) -> Result<usize> {
        if let Some(index) = self.position(resource) {
            return Ok(index);
        }

        let Some(built_in) = built_in::find(resource) else {
            let Resource { group, version, kind, .. } = resource;
            bail!("the project has no {kind} {version} in group {group}; {advice}{}", built_in::advice(resource));
        };
        Ok(self.record(built_in))
    }

    /// The position of a resource, which is added unless it is there.
    fn record(&mut self, resource: Resource) -> usize {
        self.position(&resource).unwrap_or_else(|| {
            self.resources.push(resource);
            self.resources.len() - 1
        })
    }

    /// All versions of a kind have one scope.
    fn scope_for(&self, resource: &Resource, wanted: Option<Scope>) -> Result<Scope> {
        let Some(known) = self.resources.iter().find(|known| known.is_same_kind(resource)) else {
            return Ok(wanted.unwrap_or(Scope::Namespaced));
        };
        let Resource { group, version, kind, .. } = known;

        let Some(scope) = known.scope else {
            bail!("the project uses Kubernetes' own {kind} of group {group}; give --resource=false, or another group");
        };
        if wanted.is_some_and(|wanted| wanted != scope) {
            bail!("{kind} {version} has the scope {scope:?}, and all its versions must; leave out --namespaced");
        }
        Ok(scope)
    }

    fn position(&self, resource: &Resource) -> Option<usize> {
        self.resources.iter().position(|known| known.is_same_kind(resource) && known.version == resource.version)
    }

    fn other_versions(&self, resource: &Resource) -> impl Iterator<Item = &Resource> {
        self.resources.iter().filter(|known| known.is_same_kind(resource) && known.version != resource.version)
    }

    /// All versions of a kind have one plural, and no other kind of their group may have it.
    fn plural_for(&self, resource: &Resource) -> Result<String> {
        for known in self.resources.iter().filter(|known| known.group == resource.group) {
            if known.kind == resource.kind {
                return Ok(known.plural.clone());
            }
            if known.plural == resource.plural {
                bail!("{} has the plural {} already; give --plural another", known.kind, resource.plural);
            }
        }
        Ok(resource.plural.clone())
    }

    /// The files of these folders of `templates/`, and the `PROJECT` file.
    fn render(&self, root: &Path, template_sets: &[&str], resource: Option<&Resource>) -> Result<Output> {
        let mut output = Renderer::new(self, resource, root).render(template_sets)?;
        output.add_yaml(root.join(PROJECT_FILE), &json::of(self))?;
        Ok(output)
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use tempfile::TempDir;

    use super::*;

    const DEMO_TYPES: &str = "src/api/operator_v1_demo.rs";

    fn add_api(root: &Path, kind: &str) -> Result<Output> {
        let resource = Resource::new("operator".into(), "v1".into(), kind.into(), None)?;
        Project::read(root)?.add_api(root, resource, ApiParts { types: true, controller: true, scope: None })
    }

    fn project_with_demo() -> TempDir {
        let folder = tempfile::tempdir().unwrap();
        let project = Project::new("p".into(), "cloud.com".into(), "Us".into(), "apache2".into()).unwrap();

        project.init(folder.path()).unwrap().write().unwrap();
        add_api(folder.path(), "Demo").unwrap().write().unwrap();
        folder
    }

    #[test]
    fn a_project_cannot_be_started_twice() {
        let folder = project_with_demo();

        let error = Project::read(folder.path()).unwrap().init(folder.path()).err().unwrap();

        assert_eq!(error.to_string(), "this folder is not empty (it has Cargo.toml); run init in a new one");
    }

    #[test]
    fn a_second_run_keeps_edits() {
        let folder = project_with_demo();
        let types = folder.path().join(DEMO_TYPES);
        assert!(fs::read_to_string(&types).unwrap().contains(r#"plural = "demoes""#));
        fs::write(&types, "mine").unwrap();

        let second_run = add_api(folder.path(), "Demo").unwrap();

        assert_eq!(second_run.paths().collect::<Vec<_>>(), [folder.path().join(PROJECT_FILE)]);
    }

    #[test]
    fn a_lost_marker_is_refused_and_nothing_is_written() {
        let folder = project_with_demo();
        fs::write(folder.path().join("src/api/mod.rs"), "").unwrap();

        let error = add_api(folder.path(), "Other").err().unwrap();

        assert!(error.to_string().starts_with("src/api/mod.rs has lost its comment +scaffold:"));
        assert!(!folder.path().join("src/api/operator_v1_other.rs").exists());
    }
}
