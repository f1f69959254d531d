# A database in the tests' own cloud, whose address the fixture writes beside this file.

variable "size" {
  type    = number
  default = 1
}

variable "sutler_name" {
  type = string
}

locals {
  cloud = file("${path.module}/address")
}

resource "terraform_data" "database" {
  input = { url = "${local.cloud}/databases/${var.sutler_name}", size = var.size }

  provisioner "local-exec" {
    command = "curl -fsS -X PUT -H \"Authorization: $password\" ${self.input.url}"
  }

  provisioner "local-exec" {
    when    = destroy
    command = "curl -fsS -X DELETE -H \"Authorization: $password\" ${self.input.url}"
  }
}

# Without a provider, reading this after the resource has changed is the only way to change something in place.
data "terraform_remote_state" "resize" {
  backend = "http"
  config  = { address = "${terraform_data.database.output.url}/${terraform_data.database.output.size}" }
}

output "cloud" {
  value = local.cloud
}

output "database" {
  value = var.sutler_name
}
