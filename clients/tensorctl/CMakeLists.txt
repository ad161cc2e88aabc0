td_add_folder_library(tensorctl td_client td_devices td_pictures)
td_add_program(tensorctl main.c td_tensorctl)
