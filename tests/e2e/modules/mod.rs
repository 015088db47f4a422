//! A module's life: registries, signatures, PolicyModules and swaps.

mod command_line;
pub(crate) mod components;
mod distribution;
pub(crate) mod fixture;
mod lifecycle;
pub(crate) mod registry;
mod shadows;
mod sources;
mod swapping;
mod token_service;

use kubewright_tests::scenarios;

use self::fixture::Fixture;

#[test]
fn policy_modules_load_swap_and_unload_without_a_restart() {
    scenarios!(
        &Fixture::start(),
        lifecycle::creating_editing_and_deleting_load_swap_and_unload,
        lifecycle::a_spec_that_cannot_load_says_why_and_affects_no_other,
        lifecycle::a_builtin_gets_what_it_asks_for_unless_it_has_grants,
        lifecycle::limits_bind_the_module,
        lifecycle::it_writes_as_its_service_account,
        lifecycle::of_two_with_the_same_subjects_the_older_goes_on,
        shadows::a_shadow_reports_and_writes_nothing,
        shadows::a_candidate_reports_and_is_promoted_and_taken_back,
        shadows::a_restart_writes_nothing,
        sources::a_tag_moves_the_module_only_if_it_is_polled,
        sources::a_private_registry_takes_an_authority_and_a_pull_secret,
        sources::a_file_is_reloaded_and_its_last_good_version_outlasts_a_restart,
        swapping::a_hundred_swaps_lose_no_change_list_nothing_and_never_overlap,
        swapping::a_subject_that_is_deleted_before_a_swap_gets_its_last_call,
        swapping::a_bad_version_never_replaces_a_working_one,
    );
}
