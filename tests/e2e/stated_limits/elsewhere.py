"""The rows that other tests pass, as FILE::TEST under tests/e2e or tests/unit."""

TESTS = {
    "Time for a header, from its first byte; for a JSON body": [
        "test_bounds.py::test_a_slow_request_is_cut_off_but_a_known_client_may_idle"
    ],
    "JSON bodies past 64 KiB that are still arriving": [
        "test_bounds.py::test_large_json_waits_its_turn_while_small_requests_pass"
    ],
    "TCP connections that have shown no valid token": [
        "test_bounds.py::test_strangers_cannot_use_up_the_nodes_descriptors"
    ],
    "A TCP client whose machine or network is gone": [
        "test_bounds.py::test_a_vanished_client_is_noticed_and_one_that_only_does_not_read_is_kept"
    ],
    "A gateway's connections": [
        "test_cluster_failures.py::test_a_full_gateway_closes_new_connections_and_keeps_its_nodes"
    ],
    "What a sandbox uses": [
        "test_limits.py::test_running_out_of_memory_is_named_then_and_only_then",
        "test_limits.py::test_cpu_time_is_capped_across_all_processes",
        "test_disk.py::test_a_full_disk_stops_at_its_limit_still_answers_and_leaves_its_neighbours_alone",
        "test_limits.py::test_a_sandbox_at_its_process_limit_still_answers",
        "test_lifecycle.py::test_only_commands_and_file_calls_hold_off_the_idle_stop",
        "test_course.py::test_a_deadline_stops_a_busy_sandbox_or_pauses_it",
    ],
    "Sandboxes on a node": [
        "test_admission.py::test_it_goes_by_use_and_not_by_limits_and_a_refusal_says_why"
    ],
    "Output that is kept of each stream": [
        "test_processes.py::test_leaving_the_loop_lets_it_run_and_dropped_output_shows"
    ],
    "A process's lead on its slowest reader": [
        "test_processes.py::test_a_slow_reader_holds_the_process_back_and_loses_nothing"
    ],
    "Creations that wait for room; for a GPU": [
        "node/capacity_test.cc::OnlySoManyWait",
        "node/capacity_test.cc::OnlySoManyWaitForOne",
    ],
    "Ended sandboxes that a node remembers": [
        "node/records_test.cc::OnlyTheLastEndedAreKeptAndAllAreSearched"
    ],
    "Spawned processes and kept shells that run": ["agent/process_table_test.cc::SpawnedProcessesHaveALimit"],
    "Ended processes, and results that no client has taken": [
        "agent/process_table_test.cc::DeliveredResultsDoNotPushOutOneThatIsAwaited"
    ],
    "Results that were sent, in case they were lost on the way": [
        "agent/process_table_test.cc::DeliveredResultsDoNotPushOutOneThatIsAwaited"
    ],
    "Ids of those forgotten": ["agent/process_table_test.cc::OnlySoManyAreKnownToHaveRun"],
    "Its response's header; interim responses": [
        "test_ports_http.py::test_a_bad_response_is_the_sandboxs_fault"
    ],
    "A file or tree that is read": ["test_files.py::test_a_huge_sparse_file_cannot_fill_the_client"],
    "Depth of a tree that is read": ["tree/walk_test.cc::DepthCostsNoDescriptorsAndHasALimit"],
    "Entries that `list_dir` gives": ["test_files.py::test_a_directory_too_big_to_list_is_refused"],
    "Watches; events that wait in one; a wait for them": [
        "test_file_changes.py::test_watches_and_their_events_are_bounded"
    ],
    "A log; each input and output in it that has no key": [
        "test_log.py::test_a_full_log_says_what_it_dropped_and_remembers_its_keys"
    ],
    "An ended sandbox's log": ["test_log.py::test_a_log_goes_after_its_time_and_a_live_ones_stays"],
    "Holes in its sparse files": [
        "tar/formats_test.cc::RefusesASparseBombBeforeSendingAnything",
        "tree/walk_test.cc::RefusesEndlessHoles",
    ],
    "Images in a stack": ["image/store_test.cc::StacksHaveALimit"],
    "Redirects of one request to a registry": ["test_pull_faults.py::test_tries_come_to_an_end"],
    "Pulls at once": [
        "test_pull_sharing.py::test_a_long_list_waits_its_turn_and_creations_do_not_wait_behind_it"
    ],
    "Imports at once; transfers of trees; builds; exports, pushes and checks": [
        "test_project_images.py::test_one_projects_slow_uploads_leave_room_for_others"
    ],
    "A node's cache of the store": ["test_on_demand.py::test_a_working_set_past_the_limit_is_read_within_it"],
    "Paths that a pack lists as left out": ["test_pack.py::test_the_list_of_what_was_left_out_has_a_bound"],
    "Changes that are kept": ["test_verify.py::test_too_many_files_or_bytes_are_the_sandboxes_fault"],
    "Suspect changes that it lists": ["test_verify.py::test_the_list_of_steering_changes_is_bounded"],
    "An audit's programs; its processes": ["test_audit.py::test_a_flood_is_bounded_and_hides_no_other_kind"],
    "Open connections. UDP counts until it has been quiet for 30 seconds": [
        "test_network_closed.py::test_open_connections_are_bounded_for_each_sandbox"
    ],
    "Names that have an address inside": [
        "net/name_table_test.cc::EachNameHasItsOwnAddressAndOneInUseIsNotForgotten"
    ],
    "Kinds of refusal that are kept": [
        "test_network_closed.py::test_a_flood_is_bounded_and_costs_a_neighbour_nothing"
    ],
    "A node's connections": [
        "test_network_closed.py::test_a_nodes_last_connections_are_kept_for_sandboxes_that_have_few"
    ],
    "A node's sandboxes with rules": [
        "test_network_restarts.py::test_a_tiny_pool_of_addresses_is_used_again_with_no_stall"
    ],
    "What a program writes to a stream": ["test_fncall.py::test_a_flood_of_output_is_ended"],
    "Programs that compute at once": ["test_fncall_queue.py::test_time_in_the_queue_is_not_charged"],
    "A request to the model": [
        "test_model_calls.py::test_bodies_of_any_bytes_are_recorded_whole_up_to_the_limit"
    ],
    "Sandboxes, cores, memory, GPUs and stored bytes": [
        "test_quotas.py::test_200_racing_creations_make_exactly_50",
        "test_quotas.py::test_stored_bytes",
    ],
    "Projects, principals, grants, shares and tokens together": [
        "iam/records_test.cc::NoProjectCanTakeAllItsParentsRecords"
    ],
    "Grants that are followed from a principal up through its givers": [
        "iam/records_test.cc::OnlySoManyGrantsAreFollowed"
    ],
    "A line of tokens, each made by the last": ["iam/records_test.cc::ALineOfTokensEndsAndIsForgotten"],
    "The history of a principal's calls; of those that failed": [
        "iam/records_test.cc::RefusalsPushOutOnlyTheirCallersOwn"
    ],
    "A full VM's disk": ["test_full_vm_disks.py::test_a_disk_past_the_limit_is_refused"],
    "Text to type; clicks of the wheel": [
        "test_full_vm_screen.py::test_bad_input_is_refused_before_any_of_it_is_done"
    ],
    "Names in a list for `dsec image pull`; its bytes": ["test_cli_pull.py::test_what_is_no_list_is_refused"],
    "A response from a server inside": ["test_ports.py::test_large_bodies_pass_up_to_max_size"],
    "A header in a downloaded tree": ["test_sdk_download.py::test_a_huge_header_is_refused"],
}
