#pragma once

#include "docker/visit.h"

// The handlers of the routes in engine.cc.
namespace dsec::docker {

Task<> ping(Visit& visit);
Task<> tell_version(Visit& visit);
Task<> tell_info(Visit& visit);

Task<> create_container(Visit& visit);
Task<> inspect_container(Visit& visit);
Task<> list_containers(Visit& visit);

Task<> start_container(Visit& visit);
Task<> stop_container(Visit& visit);
Task<> restart_container(Visit& visit);
Task<> kill_container(Visit& visit);
Task<> wait_for_container(Visit& visit);
Task<> pause_container(Visit& visit);
Task<> unpause_container(Visit& visit);
Task<> remove_container(Visit& visit);

Task<> attach(Visit& visit);
Task<> read_logs(Visit& visit);
Task<> resize_container(Visit& visit);

Task<> create_exec(Visit& visit);
Task<> start_exec(Visit& visit);
Task<> inspect_exec(Visit& visit);
Task<> resize_exec(Visit& visit);

Task<> stat_archive(Visit& visit);
Task<> read_archive(Visit& visit);
Task<> write_archive(Visit& visit);

Task<> list_images(Visit& visit);
Task<> inspect_image(Visit& visit);
Task<> tell_history(Visit& visit);
Task<> tag_image(Visit& visit);
Task<> remove_image(Visit& visit);

Task<> create_image(Visit& visit);
Task<> build_image(Visit& visit);
Task<> refuse_buildkit(Visit& visit);
Task<> end_session(Visit& visit);
Task<> commit_container(Visit& visit);

}  // namespace dsec::docker
