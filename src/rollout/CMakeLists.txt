dsec_folder(
  SOURCES attempt.cc blame.cc conversation.cc database.cc door.cc job.cc job_results.cc job_rollouts.cc publication.cc
          result_store.cc results.cc rollout.cc service.cc stillness.cc switchboard.cc
          backlog.cc job_branch.cc job_lead.cc outpost.cc rollout_elsewhere.cc
  USES dsec_node dsec_reward)
