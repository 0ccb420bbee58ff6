dsec_folder(
  SOURCES attempt.cc blame.cc conversation.cc database.cc door.cc job.cc job_results.cc job_rollouts.cc publication.cc
          results.cc rollout.cc service.cc stillness.cc switchboard.cc
  USES dsec_node dsec_reward)
