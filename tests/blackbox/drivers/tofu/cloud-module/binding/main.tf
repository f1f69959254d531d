variable "cloud" {
  type = string
}

variable "database" {
  type = string
}

variable "role" {
  type    = string
  default = "writer"
}

variable "sutler_name" {
  type = string
}

resource "terraform_data" "login" {
  input = "${var.cloud}/logins/${var.sutler_name}"

  provisioner "local-exec" {
    command     = "curl -fsS -X PUT -H \"Authorization: $password\" -d \"$LOGIN\" ${self.input}"
    environment = { LOGIN = jsonencode({ database = var.database, role = var.role, password = self.id }) }
  }

  provisioner "local-exec" {
    when    = destroy
    command = "curl -fsS -X DELETE -H \"Authorization: $password\" ${self.input}"
  }
}

output "username" {
  value = var.sutler_name
}

output "password" {
  value     = terraform_data.login.id
  sensitive = true
}
