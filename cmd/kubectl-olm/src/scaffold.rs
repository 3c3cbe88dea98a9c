//! `init` and `create`, with kubebuilder's flags and prompts.

use std::path::Path;

use anyhow::{Result, bail};
use olm_authoring::files::Draft;
use olm_client::Failure;
use olm_scaffold::{ApiParts, Project, Resource, Scope, Webhooks};

use crate::{
    bundle::{folder_name, write},
    ui,
};

#[derive(clap::Args)]
pub struct Init {
    /// The domain that API groups end in
    #[arg(long, default_value = "my.domain")]
    domain: String,
    /// The holder of the copyright
    #[arg(long, default_value = "", hide_default_value = true)]
    owner: String,
    /// The default is this folder's name
    #[arg(long)]
    project_name: Option<String>,
    #[arg(long, default_value = "apache2", value_parser = ["apache2", "none"])]
    license: String,
}

#[derive(clap::Args)]
pub struct Names {
    /// The API group, without the domain; or one of Kubernetes' own, such as core or apps
    #[arg(long)]
    group: String,
    /// Such as v1 or v1alpha1
    #[arg(long)]
    version: String,
    /// Such as Demo
    #[arg(long)]
    kind: String,
    /// For a kind whose plural is irregular
    #[arg(long)]
    plural: Option<String>,
}

#[derive(clap::Subcommand)]
pub enum Create {
    /// Add a kind, or a version of one
    Api {
        #[command(flatten)]
        names: Names,
        /// Write its types, without asking
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        resource: Option<bool>,
        /// Write its controller, without asking
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        controller: Option<bool>,
        /// With =false, its objects are cluster-scoped
        #[arg(long, num_args = 0..=1, require_equals = true, default_missing_value = "true")]
        namespaced: Option<bool>,
    },
    /// Add webhooks to a kind
    #[command(group = any_webhook())]
    Webhook {
        #[command(flatten)]
        names: Names,
        #[arg(long)]
        defaulting: bool,
        #[arg(long)]
        programmatic_validation: bool,
        /// Convert the kind's other versions through this one
        #[arg(long)]
        conversion: bool,
    },
}

/// At least one of these flags must be given.
fn any_webhook() -> clap::ArgGroup {
    clap::ArgGroup::new("kinds").required(true).multiple(true).args([
        "defaulting",
        "programmatic_validation",
        "conversion",
    ])
}

impl Names {
    fn into_resource(self) -> Result<Resource> {
        Resource::new(self.group, self.version, self.kind, self.plural)
    }
}

pub fn init(args: Init) -> Result<()> {
    let root = Path::new(".");
    let name = match args.project_name {
        Some(name) => name,
        None => folder_name()?,
    };
    let project = Project::new(name, args.domain, args.owner, args.license)?;

    let mut draft = Draft { files: project.init(root)?, warnings: Vec::new() };
    if root.join(".gitignore").exists() {
        draft.warnings.push("your .gitignore is kept; add /target and /bin to it".into());
    }
    write(&draft)?;

    ui::note("Next, add an API: kubectl olm create api --group GROUP --version v1 --kind KIND");
    Ok(())
}

pub async fn create(command: Create) -> Result<()> {
    let root = Path::new(".");
    let mut project = Project::read(root)?;

    let files = match command {
        Create::Api { names, resource, controller, namespaced } => {
            let api = names.into_resource()?;
            let parts = ApiParts {
                types: flag_or_answer(resource, "Resource").await?,
                controller: flag_or_answer(controller, "Controller").await?,
                scope: namespaced.map(|namespaced| if namespaced { Scope::Namespaced } else { Scope::Cluster }),
            };
            project.add_api(root, api, parts)?
        }
        Create::Webhook { names, defaulting, programmatic_validation, conversion } => {
            let webhooks = Webhooks { defaulting, validation: programmatic_validation, conversion };
            project.add_webhooks(root, &names.into_resource()?, webhooks)?
        }
    };
    write(&Draft { files, warnings: Vec::new() })?;

    ui::note("Next, edit the code and run: make manifests");
    Ok(())
}

/// Whether to create a part of an API. The user is asked only if its flag was not given.
async fn flag_or_answer(flag: Option<bool>, part: &str) -> Result<bool> {
    if let Some(given) = flag {
        return Ok(given);
    }

    let Some(answer) = ui::agrees(&format!("Create {part}")).await? else {
        let name = part.to_lowercase();
        bail!(Failure::Undecided(format!("there is no terminal to ask on; give --{name} or --{name}=false")));
    };
    Ok(answer)
}
