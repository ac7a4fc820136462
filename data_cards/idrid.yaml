name: idrid
title: IDRiD disease grading
modality: fundus photography
layout: tables
columns: {image: Image name, label: Retinopathy grade}
classes:
  - {code: No_DR, name: No diabetic retinopathy, aliases: ["0"]}
  - {code: Mild, name: Mild diabetic retinopathy, aliases: ["1"]}
  - {code: Moderate, name: Moderate diabetic retinopathy, aliases: ["2"]}
  - {code: Severe, name: Severe diabetic retinopathy, aliases: ["3"]}
  - {code: Proliferative, name: Proliferative diabetic retinopathy, aliases: ["4"]}
ordinal: true
questions:
  - {code: referable, name: Referable diabetic retinopathy, positive: [Moderate, Severe, Proliferative]}
metadata: []
licence: CC BY 4.0, Prasanna Porwal, Samiksha Pachade, Manesh Kokare and colleagues
citation: >-
  Porwal P, Pachade S, et al. Indian Diabetic Retinopathy Image Dataset (IDRiD): a database for diabetic retinopathy
  screening research. Data, 2018
access: >-
  To get the data, download 'B. Disease Grading' from
  https://ieee-dataport.org/open-access/indian-diabetic-retinopathy-image-dataset-idrid and unpack it.
recipe:
  image: {crop: fundus}
  augment: {flip: all, rotate: 180}
