# A folder on a file system that Sutler and the applications share. It needs no provider, so it runs offline.

variable "root" {
  type        = string
  description = "Where the folders are made. Set it in the plan."
}

variable "purpose" {
  type        = string
  default     = "unspecified"
  description = "What the folder is for. Applications see it in their credentials."
}

variable "subfolders" {
  type        = set(string)
  default     = []
  description = "Folders to make inside. Taking one out destroys it, so Sutler asks first."

  validation {
    condition     = alltrue([for name in var.subfolders : can(regex("^[a-z0-9][a-z0-9-]*$", name))])
    error_message = "A subfolder's name is lower-case letters, digits and hyphens."
  }
}

variable "sutler_name" {
  type = string
}

# Values reach the shell through its environment, never as part of the command.
resource "terraform_data" "folder" {
  triggers_replace = "${var.root}/${var.sutler_name}"

  provisioner "local-exec" {
    command     = "mkdir -p -- \"$FOLDER\""
    environment = { FOLDER = self.triggers_replace }
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "rm -rf -- \"$FOLDER\""
    environment = { FOLDER = self.triggers_replace }
  }
}

resource "terraform_data" "subfolder" {
  for_each         = var.subfolders
  triggers_replace = "${terraform_data.folder.triggers_replace}/${each.key}"

  provisioner "local-exec" {
    command     = "mkdir -p -- \"$FOLDER\""
    environment = { FOLDER = self.triggers_replace }
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "rm -rf -- \"$FOLDER\""
    environment = { FOLDER = self.triggers_replace }
  }
}

output "folder" {
  value = terraform_data.folder.triggers_replace
}

output "purpose" {
  value = var.purpose
}
