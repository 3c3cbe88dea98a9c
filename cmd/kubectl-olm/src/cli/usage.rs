//! Which of the shared flags each command uses. Its help shows only those.
//!
//! The others are still accepted, so that a script can pass the same flags to every command. The exception is `--api`:
//! a command that passed it over could act on the wrong operator.

use clap::{Arg, ArgMatches, Command, CommandFactory, FromArgMatches, error::ErrorKind};

use super::{Cli, Format};

/// The shared flags, by what they are for.
#[derive(Clone, Copy, PartialEq, Eq)]
enum Purpose {
    /// Which cluster to ask, and as whom.
    Connection,
    Namespace,
    Api,
    Output,
    /// Confirming a change, and waiting for it.
    Change,
    Registries,
}

impl Purpose {
    fn of(flag: &Arg) -> Self {
        match flag.get_id().as_str() {
            "namespace" | "all_namespaces" => Self::Namespace,
            "api" => Self::Api,
            "output" => Self::Output,
            "yes" | "timeout" => Self::Change,
            "use_http" | "skip_tls_verify" => Self::Registries,
            _ => Self::Connection,
        }
    }
}

/// `path` is a command's words, such as `["catalog", "add"]`.
fn purposes(path: &[&str]) -> &'static [Purpose] {
    use Purpose::*;

    match path {
        ["init" | "create" | "gen-csv" | "completion", ..] | ["catalog" | "bundle"] => &[],
        ["catalog", "init"] => &[Output],
        ["catalog", "render" | "validate"] | ["bundle", "validate"] | ["mirror"] => &[Output, Registries],
        ["catalog", "graph" | "serve" | "build" | "push"] | ["bundle", "generate" | "push"] => &[Registries],
        ["bundle", _] => &[],

        ["version"] => &[Connection, Output],
        ["console"] => &[Connection, Namespace],
        ["status" | "dev"] => &[Connection, Namespace, Output],
        ["search" | "list" | "info" | "provides" | "history" | "why"] | ["catalog", "list"] => {
            &[Connection, Namespace, Api, Output]
        }
        ["export" | "images" | "check"] => &[Connection, Namespace, Api, Output],
        ["install"] => &[Connection, Namespace, Api, Output, Change, Registries],
        ["catalog", _] | ["uninstall" | "suspend" | "resume"] => &[Connection, Namespace, Api, Output, Change],
        ["takeover"] => &[Connection, Output, Change],
        _ => &[Connection, Namespace, Output, Change],
    }
}

/// The whole command line, as clap describes it.
pub fn command() -> Command {
    let root = Cli::command();
    let shared: Vec<Arg> = root.get_arguments().filter(|flag| flag.is_global_set()).cloned().collect();

    root.mut_subcommands(|command| with_own_copies(command, &[], &shared))
}

/// clap hands a shared flag down only to a command that lacks it, and a command's own copy can be hidden.
fn with_own_copies(command: Command, parents: &[&str], shared: &[Arg]) -> Command {
    let name = command.get_name().to_owned();
    let path = [parents, &[name.as_str()]].concat();
    let used = purposes(&path);

    let copies = shared.iter().map(|flag| flag.clone().hide(!used.contains(&Purpose::of(flag))));
    command.args(copies).mut_subcommands(|subcommand| with_own_copies(subcommand, &path, shared))
}

/// Reads the program's arguments. It exits if they are wrong, or ask for help.
pub fn parse() -> Cli {
    interpret(&command().get_matches()).unwrap_or_else(|error| error.format(&mut command()).exit())
}

fn interpret(matches: &ArgMatches) -> Result<Cli, clap::Error> {
    let cli = Cli::from_arg_matches(matches)?;

    let levels = std::iter::successors(matches.subcommand(), |(_, below)| below.subcommand());
    let path: Vec<&str> = levels.map(|(name, _)| name).collect();

    if cli.global.api().is_some() && !purposes(&path).contains(&Purpose::Api) {
        return Err(clap::Error::raw(ErrorKind::UnknownArgument, format!("{} takes no --api", path.join(" "))));
    }

    // Any other command would go ahead and change the cluster, though its user expects it only to print.
    if cli.global.output == Some(Format::Rbac) && path != ["install"] {
        let message = "only install takes -o rbac; for an upgrade, run install with the new --version";
        return Err(clap::Error::raw(ErrorKind::InvalidValue, message));
    }
    Ok(cli)
}

#[cfg(test)]
mod tests {
    use olm_client::OlmApi;

    use super::*;

    fn parsed(line: &str) -> Result<Cli, clap::Error> {
        interpret(&command().try_get_matches_from(format!("kubectl-olm {line}").split(' '))?)
    }

    fn help(words: &str) -> String {
        parsed(&format!("{words} --help")).err().unwrap().to_string()
    }

    #[test]
    fn a_command_that_needs_no_cluster_shows_no_flag_for_one() {
        let offline = [
            "init",
            "create api",
            "gen-csv",
            "completion",
            "mirror",
            "bundle generate",
            "bundle validate",
            "bundle build",
            "bundle push",
            "catalog init",
            "catalog render",
            "catalog validate",
            "catalog graph",
            "catalog serve",
            "catalog build",
            "catalog push",
        ];

        for words in offline {
            let help = help(words);
            for flag in ["--kubeconfig", "--context", "--all-namespaces", "--yes", "--timeout ", "--api "] {
                assert!(!help.contains(flag), "{words} shows {flag}");
            }
        }
        assert!(help("catalog push").contains("--use-http"));
        assert!(help("catalog add").contains("--kubeconfig"));
        assert!(!help("search").contains("--use-http"));
    }

    #[test]
    fn every_command_that_changes_the_cluster_takes_dry_run_and_output() {
        let changing = [
            "install",
            "upgrade",
            "approve",
            "rollback",
            "set",
            "suspend",
            "resume",
            "uninstall",
            "migrate",
            "adopt",
            "takeover",
            "dev",
            "catalog add",
            "catalog remove",
        ];

        for words in changing {
            let help = help(words);
            assert!(help.contains("--dry-run") && help.contains("--output"), "{words}:\n{help}");
        }
    }

    #[test]
    fn a_shared_flag_counts_before_or_after_the_command_and_even_where_it_is_hidden() {
        for line in ["-n team catalog list", "catalog -n team list", "catalog list -n team", "catalog init db -n team"]
        {
            assert_eq!(parsed(line).unwrap().global.namespace(), "team", "{line}");
        }

        assert_eq!(parsed("--timeout 1s install db").unwrap().global.timeout.0.as_secs(), 1);
    }

    #[test]
    fn only_install_prints_roles() {
        assert!(parsed("install db -o rbac").is_ok());
        assert_eq!(parsed("uninstall db -y -o rbac").err().unwrap().exit_code(), 2);
    }

    #[test]
    fn the_api_is_refused_where_it_would_be_passed_over() {
        assert_eq!(parsed("--api v1 search db").unwrap().global.api(), Some(OlmApi::V1));

        let refusal = parsed("takeover --api v1").err().unwrap();
        assert_eq!(refusal.exit_code(), 2);
    }
}
