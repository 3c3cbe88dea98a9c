//! Which dependencies of a ClusterExtension's bundle are unmet, and which bundles would meet them.

use crate::{Budget, Choice, Dependencies, Exhausted, Failure, Input, Installed, resolve_within};

/// What decides whether a bundle's dependencies are met, and how to meet them.
#[derive(Hash)]
pub struct Question {
    pub bundle: Installed,
    /// What counts as being there.
    pub present: Vec<Installed>,
    /// What to resolve if the extension may install its dependencies. Its `installed` are the possible providers.
    pub input: Option<Input>,
}

#[derive(Clone)]
pub struct Answer {
    /// Each completes "requires an operator …".
    pub unmet: Vec<String>,
    /// Only the bundle's own dependencies. Each of those asks for its own in turn.
    pub to_install: Vec<Choice>,
}

pub fn solve(question: &Question, budget: &Budget) -> Result<Answer, Failure> {
    let mut dependencies = question.bundle.dependencies(budget)?;
    let mut answer = Answer { unmet: dependencies.unmet(&question.present)?, to_install: Vec::new() };
    let Some(input) = question.input.as_ref().filter(|_| !answer.unmet.is_empty()) else {
        return Ok(answer);
    };

    let input = Input { installed: providers(&mut dependencies, &input.installed)?, ..input.clone() };
    for choice in resolve_within(&input, budget)? {
        let is_present = question.present.iter().any(|operator| operator.name == choice.bundle.name);
        if choice.request.is_none()
            && !is_present
            && dependencies.any_met_by(&Installed::from_bundle(&choice.bundle))?
        {
            answer.to_install.push(choice);
        }
    }
    Ok(answer)
}

/// The operators that meet one of the dependencies.
fn providers(dependencies: &mut Dependencies, operators: &[Installed]) -> Result<Vec<Installed>, Exhausted> {
    let mut providers = Vec::new();
    for operator in operators {
        if dependencies.any_met_by(operator)? {
            providers.push(operator.clone());
        }
    }

    providers.dedup_by_key(|provider| provider.package.clone());
    Ok(providers)
}
