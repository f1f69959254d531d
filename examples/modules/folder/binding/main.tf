# Each binding gets a link of its own to the folder, which an unbind removes.

# These two have the names of the instance's outputs, and so get their values.
variable "folder" {
  type = string
}

variable "purpose" {
  type = string
}

variable "sutler_name" {
  type = string
}

resource "terraform_data" "link" {
  triggers_replace = "${dirname(var.folder)}/${var.sutler_name}.link"

  provisioner "local-exec" {
    command     = "ln -sfn -- \"$FOLDER\" \"$LINK\""
    environment = { FOLDER = var.folder, LINK = self.triggers_replace }
  }

  provisioner "local-exec" {
    when        = destroy
    command     = "rm -f -- \"$LINK\""
    environment = { LINK = self.triggers_replace }
  }
}

output "folder" {
  value = terraform_data.link.triggers_replace
}

output "purpose" {
  value = var.purpose
}
